import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystoreJSON
import SecretMemory

/// Has the TPM seal the device key, so that a copy of the store is useless anywhere else.
package struct TPMBackend: ChipBackend {
    private let worker: Worker
    private let awaitDevice: @Sendable () -> Void

    /// Call this before any thread starts. Nothing touches the TPM until a store needs it, and then `awaitDevice` comes
    /// first.
    package init(tcti: String, credentials: any Credentials, awaitDevice: @escaping @Sendable () -> Void) {
        Context.silenceLibrary()
        self.worker = Worker(tcti: tcti, credentials: credentials)
        self.awaitDevice = awaitDevice
    }

    package func bind(in _: String) throws -> Binding {
        let profile = try readProfile()
        // The store starts on the key that comes back out, which shows that it will open again.
        return try open(makeRecord(on: profile), on: profile)
    }

    package func open(_ stored: [UInt8], in _: String) throws -> Binding { try open(stored, on: readProfile()) }

    package func examine(_ own: (any Chip)?, _ requester: Requester, tryGuard: () throws -> Void) -> [Check] {
        var examination = Examination(for: requester, at: worker.tcti)
        guard let profile = examination.describe(readProfile) else { return examination.checks }
        let bound = own ?? examination.attempt("store") { _ in try open(makeRecord(on: profile), on: profile) }?.chip
        defer { if own == nil { bound?.close() } }
        guard let chip = bound as? TPMChip else { return examination.checks }
        examination.tryKeys(on: chip)
        // Last, since firmware is known to stop working on a guard.
        examination.attempt("guard") { _ in try tryGuard() }
        return examination.checks
    }

    private func readProfile() throws -> Profile {
        awaitDevice()
        return try worker.run(nil) { try $0.profile() }
    }

    private func makeRecord(on profile: Profile) throws -> [UInt8] {
        let deviceKey = try Random.secret(32)
        return try worker.run(nil) { driver in
            let pinned = try driver.establish(on: profile)
            let sealed = try driver.withLink(to: pinned, .own) { try $0.create(.sealedData, data: deviceKey) }
            return BindingRecord(pinned: pinned, sealedDeviceKey: sealed)
        }.stored
    }

    private func open(_ stored: [UInt8], on profile: Profile) throws -> Binding {
        let record = try BindingRecord(stored: stored)
        let deviceKey = try worker.run(nil) { driver in
            do {
                return try driver.withLink(to: record.pinned, .own) { link in
                    try link.context.unseal(link.load(record.sealedDeviceKey), session: link.session)
                }
            } catch let error as TPMError where error.blamesParameter && error.comes(from: .load) {
                throw Problem.damaged("the TPM refuses its header: \(error)")
            }
        }
        let chip = TPMChip(worker: worker, pinned: record.pinned, profile: profile)
        return Binding(record: stored, deviceKey: deviceKey, chip: chip)
    }
}
