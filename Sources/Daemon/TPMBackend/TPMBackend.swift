import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystoreJSON
import SecretMemory

/// Has the TPM seal the device key, so that a copy of the store is useless anywhere else.
package struct TPMBackend: Backend {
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
        awaitDevice()
        let deviceKey = try Random.secret(32)
        let record = try worker.run(nil) { driver in
            let pinned = try driver.establish()
            let sealed = try driver.withLink(to: pinned) { try $0.create(.sealedData, data: deviceKey) }
            return BindingRecord(pinned: pinned, sealedDeviceKey: sealed)
        }
        // The store starts on the key that comes back out, which shows that it will open again.
        return try open(record.stored, in: "")
    }

    package func open(_ stored: [UInt8], in _: String) throws -> Binding {
        let record = try BindingRecord(stored: stored)
        awaitDevice()
        return try worker.run(nil) { [worker] driver in
            do {
                return try driver.withLink(to: record.pinned) { link in
                    let chip = TPMChip(
                        worker: worker, pinned: record.pinned, profile: try Profile(of: link.context))
                    return Binding(record: stored, deviceKey: try link.unseal(record.sealedDeviceKey), chip: chip)
                }
            } catch let error as TPMError where error.blamesParameter {
                throw Problem.damaged("the TPM refuses its header: \(error)")
            }
        }
    }
}
