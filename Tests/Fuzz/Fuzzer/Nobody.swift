import KeystoreAPI
import KeystoreFileBackend
import KeystorePOSIX
import KeystorePolicyFiles
import SecretMemory

@testable import KeystoreCore
@testable import LinuxHost

extension StoreManager {
    convenience init(onMachineOfNobodyIn folder: String) throws {
        let (nobody, backend) = (Nobody(), FileBackend(credentials: Nobody()))
        let host = try Host(
            time: SystemTime(), fingerprints: nobody, polkit: nobody, accounts: nobody, journal: nobody,
            isolatesAppsExactly: true)
        try self.init(
            folder: StateFolder(folder), backends: .init(tpm: nobody, file: backend, required: .file) { .file },
            environment: .init(settings: Settings(Configuration()), host: host))
        expect(settle(within: .seconds(60)), "the store opens")
    }
}

/// A machine without people, credentials or a log.
private struct Nobody: FingerprintReader, PolkitAuthority, AccountDirectory, Journal, Credentials {
    func ask(_: Question, cancel _: Descriptor) -> Verdict { .unavailable }
    func ask(_: Question, cancel _: Descriptor, mismatch _: () -> Bool) -> Verdict { .unavailable }
    func obstacle(toAsking _: UInt32) -> String? { nil }
    func name(of _: UInt32) -> String? { nil }
    func digestOfPrints(of _: UInt32) -> [UInt8]? { nil }
    func log(_: String) {}
    func record(_: Event) {}
    func credential(_: String) -> SecretBytes? { nil }
}

extension Nobody: ChipBackend {
    func bind(in _: String) throws -> Binding { throw KeystoreError.unsupported(what: "a TPM") }

    func open(_: [UInt8], in folder: String) throws -> Binding { try bind(in: folder) }

    func examine(_: (any Chip)?, _: Requester, tryGuard _: () throws -> Void) -> [Check] { [] }
}
