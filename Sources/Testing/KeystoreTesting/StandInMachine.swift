import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import SecretMemory

/// A machine with one user, real clocks and no TPM. Its reader and its polkit follow a script, and it logs nothing.
struct StandInMachine: Sendable {
    /// Not the process's own, so that a test sees the same whoever runs it, root included.
    static let uid: UInt32 = 1000

    let script: Script

    var host: Host {
        Host(time: self, fingerprints: self, polkit: self, accounts: self, journal: self, isolatesAppsExactly: false)
    }
}

extension StandInMachine: TimeSource, AccountDirectory, Journal, Credentials {
    var wall: Int { Clocks.wall }
    var sinceBoot: Duration { Clocks.sinceBoot }
    var bootID: String { "test" }

    func name(of uid: UInt32) -> String? { uid == Self.uid ? "test" : nil }
    func log(_ message: String) {}
    func record(_ event: Event) {}
    func credential(_ name: String) -> SecretBytes? { nil }
}

extension StandInMachine: FingerprintReader, PolkitAuthority {
    func ask(_ question: Question, cancel: Descriptor) -> Verdict {
        switch script.answer(to: question.prompt) {
        case .approve: return .approved
        case .refuse: return .refused
        case .ignore:
            _ = try? Poll.wait(for: [(cancel, .input)], until: nil)
            return .cancelled
        }
    }

    func ask(_ question: Question, cancel: Descriptor, mismatch: () -> Bool) -> Verdict {
        ask(question, cancel: cancel)
    }

    func digestOfPrints(of uid: UInt32) -> [UInt8]? { [UInt8](repeating: 1, count: 32) }
    func obstacle(toAsking uid: UInt32) -> String? { nil }
}

extension StandInMachine: ChipBackend {
    private static let noTPM: KeystoreError = .backendUnavailable(reason: "A test keystore has no TPM.")

    func bind(in folder: String) throws -> Binding { throw Self.noTPM }
    func open(_ record: [UInt8], in folder: String) throws -> Binding { throw Self.noTPM }

    func examine(_ chip: (any Chip)?, _ requester: Requester, tryGuard: () throws -> Void) -> [Check] {
        [Check("tpm", .fault, Self.noTPM.description)]
    }
}

/// Whoever can enter the keystore's private folder is its user.
struct StandInPeer: Peer {
    let pid: Int32

    func caller() -> Caller {
        Caller(
            owner: .user(StandInMachine.uid), uid: StandInMachine.uid,
            process: Caller.Process(pid: pid, startTime: 0, chosenName: "test"))
    }
}
