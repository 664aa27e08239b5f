import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystorePOSIX
import KeystoreTPMStructures
import SecretMemory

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
    let profile: Profile
    /// False once the chip has refused RSA's bare private operation.
    let doesBareRSA: Guarded<Bool> = Guarded(true)
    let guardFindings: Guarded<GuardFindings> = Guarded(GuardFindings())
    private let pinned: PinnedKeys
    private let state: Guarded<State> = Guarded(State())

    init(worker: Worker, pinned: PinnedKeys, profile: Profile) {
        self.worker = worker
        self.pinned = pinned
        self.profile = profile
    }

    var identity: Status.TPM {
        let inSoftware = KeyType.allCases.filter(profile.types.contains).compactMap { type in
            obstacle(to: KeyTemplate(type, for: .sign)).map { "New \(type) keys are software keys, since \($0)." }
        }
        let counted = (obstacleToMakingGuards ?? guardFindings.withLock(\.refusal)).map {
            "The daemon counts wrong guesses at new passcodes and PINs, since \($0)."
        }
        return Status.TPM(
            manufacturer: profile.firmware.manufacturer, firmware: profile.firmware.versionText,
            shortcomings: inSoftware + (counted.map { [$0] } ?? []))
    }

    func obstacle(to template: KeyTemplate) -> String? { profile.obstacle(to: template) }

    func weakness(of template: KeyTemplate, publicKey: [UInt8]?) -> String? {
        let key = publicKey.flatMap(PublicHalf.init(der:))
        // Such a key stays weak when the firmware is mended.
        if key?.hasROCAFingerprint == true { return "It was made by firmware whose RSA keys can be factored (ROCA)." }
        // An RSA key leaks by being made here, and a key on a curve by signing here.
        guard key?.isRSA == true ? !template.isImported : template.operations.contains(.sign) else { return nil }
        return profile.firmware.leak(of: template.type).map { "This TPM's firmware \($0)." }
    }

    var loss: String? { state.withLock { $0.loss } }

    func generate(_ template: KeyTemplate, _ requester: Requester) throws -> KeyMaterial {
        let authorization = try Random.secret(TPMKey.authorizationSize)
        let blob = try run(requester) { link in
            link.closesAfterWork = template.isGated
            return try link.area(for: template).making { try link.create($0, authorization: authorization) }
        }
        return KeyMaterial(secret: SecretBytes(joining: authorization, blob.encoded), publicKey: blob.area.key?.der)
    }

    func adopt(_ pair: KeyPair, as template: KeyTemplate, _ requester: Requester) throws -> KeyMaterial {
        let authorization = try Random.secret(TPMKey.authorizationSize)
        let blob = try run(requester) { link in
            do {
                return try link.area(for: template).holding(pair.publicHalf).making {
                    try link.adopt(Duplicate(of: $0, number: pair.secretNumber(), authorization: authorization))
                }
            } catch let error as TPMError where error.blamesParameter && error.comes(from: .import, .load) {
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
        try run(requester, on: .any) { try $0.values(of: selection) }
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
                try self.withLink(driver, .any) { try $0.checkChip() }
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

    /// Runs `body`, perhaps twice, on the worker's thread. `ifItFails` may throw a better account of the last error.
    func run<Value: Sendable>(
        _ requester: Requester?, on need: Link.Need = .holding(.hmac),
        _ body: @escaping @Sendable (Link) throws -> Value,
        ifItFails: @escaping @Sendable (TPMError) throws -> Void = { _ in }
    ) throws -> Value {
        try worker.run(requester) { driver in
            do {
                return try self.withLink(driver, need, body)
            } catch let error as TPMError {
                try ifItFails(error)
                throw error
            }
        }
    }

    private func withLink<Value>(_ driver: Driver, _ need: Link.Need, _ body: (Link) throws -> Value) throws -> Value {
        if let problem = state.withLock({ $0.loss ?? ($0.isClosed ? Problem.closed.problem : nil) }) {
            throw KeystoreError.backendUnavailable(reason: problem)
        }
        do {
            let value = try driver.withLink(to: pinned, need, body)
            state.withLock { $0.fault = nil }
            return value
        } catch {
            state.withLock { state in
                let isAnswer = error is KeystoreError || (error as? TPMError)?.code == .commandCode
                state.fault = isAnswer ? nil : KeystoreError(error, at: worker.tcti).problem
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
