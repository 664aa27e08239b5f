import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory
import TPMStructures

/// The engine of `tpm` keys: one store's view of its TPM.
final class TPMChip: Chip {
    private struct State {
        var loss: String?
        var isClosed: Bool = false
        /// Why the latest work failed, if the chip or the way to it was the cause.
        var fault: String?
    }

    private static let briefly: Duration = .seconds(2)
    /// A command that has run this long is reported as a problem.
    private static let stall: Duration = .seconds(10)

    let worker: Worker
    /// Found when it is first needed.
    let endorsed: Guarded<EndorsementKey?> = Guarded(nil)
    private let pinned: PinnedKeys
    private let profile: Profile
    private let state: Guarded<State> = Guarded(State())

    init(worker: Worker, pinned: PinnedKeys, profile: Profile) {
        self.worker = worker
        self.pinned = pinned
        self.profile = profile
    }

    var identity: Status.TPM { profile.identity }

    func has(_ type: KeyType) -> Bool { profile.types.contains(type) }

    var loss: String? { state.withLock { $0.loss } }

    func generate(_ template: KeyTemplate, _ requester: Requester) throws -> KeyMaterial {
        let authorization = try Random.secret(TPMKey.authorizationSize)
        let blob = try run(requester) { link in
            link.needsScrubbing = template.isGated
            return try link.create(link.area(for: template), authorization: authorization)
        }
        return KeyMaterial(secret: SecretBytes(joining: authorization, blob.encoded), publicKey: blob.area.key?.der)
    }

    func adopt(_ pair: KeyPair, as template: KeyTemplate, _ requester: Requester) throws -> KeyMaterial {
        let authorization = try Random.secret(TPMKey.authorizationSize)
        let blob = try run(requester) { link in
            let duplicate = try Duplicate(
                of: link.area(for: template).holding(pair.publicHalf), number: pair.secretNumber(),
                authorization: authorization)
            do {
                return try link.adopt(duplicate)
            } catch let error as TPMError where error.blamesParameter {
                throw KeystoreError.unsupported(
                    what: "this key in this TPM, which refuses it (\(error)); import it at the level software")
            }
        }
        return KeyMaterial(secret: SecretBytes(joining: authorization, blob.encoded), publicKey: pair.publicHalf.der)
    }

    func open(_ material: KeyMaterial, as template: KeyTemplate, _: Permit) throws -> any OpenKey {
        try TPMKey(material.secret, as: template, on: self)
    }

    func readPCRs(_ selection: PCRSelection, _ requester: Requester) throws -> [[UInt8]] {
        try run(requester) { try $0.values(of: selection) }
    }

    func pcrPolicy(of secret: SecretBytes) throws -> [UInt8] { try TPMKey.blob(in: secret).area.authPolicy }

    func finishUnloading(by deadline: Duration) { worker.finishUnloading(by: deadline) }

    func probe() -> String? {
        // A busy worker is already finding out, and callers of GetStatus must not get ahead of those who wait.
        if let time = worker.busyFor {
            return time > Self.stall ? Worker.stalled(for: time) : state.withLock { $0.loss ?? $0.fault }
        }
        do {
            let answer: Void? = try worker.attempt(nil, within: Self.briefly) { driver in
                try self.withLink(driver) { link in
                    guard try link.context.readPublic(link.storageKey.key) == self.pinned.storageKey else {
                        throw TPMError.staleHandle
                    }
                }
            }
            return answer == nil ? Worker.stalled(for: Self.briefly) : nil
        } catch {
            return error.problem
        }
    }

    func close() {
        state.withLock { $0.isClosed = true }
        _ = try? worker.attempt(nil, within: Self.briefly) { $0.close() }
    }

    /// Runs `body`, perhaps twice, on the worker's thread.
    func run<Value: Sendable>(_ requester: Requester?, _ body: @escaping @Sendable (Link) throws -> Value) throws
        -> Value
    {
        try worker.run(requester) { try self.withLink($0, body) }
    }

    private func withLink<Value>(_ driver: Driver, _ body: (Link) throws -> Value) throws -> Value {
        if let problem = state.withLock({ $0.loss ?? ($0.isClosed ? Problem.closed.problem : nil) }) {
            throw KeystoreError.backendUnavailable(reason: problem)
        }
        do {
            let value = try driver.withLink(to: pinned, body)
            state.withLock { $0.fault = nil }
            return value
        } catch {
            state.withLock { state in
                state.fault = error is KeystoreError ? nil : KeystoreError(error, at: worker.tcti).problem
                if let fault = error as? Fault, fault.isLoss { state.loss = fault.problem }
            }
            throw error
        }
    }
}

extension Link {
    fileprivate func area(for template: KeyTemplate) throws -> PublicArea {
        let area = try PublicArea.key(template)
        return try template.pcrs.isEmpty
            ? area : area.usableOnly(under: presentPolicy(for: PCRSelection(template.pcrs)))
    }
}
