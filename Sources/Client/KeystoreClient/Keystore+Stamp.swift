import KeystoreAPI
import KeystoreJSON

extension Keystore {
    /// Differs from the last one if any of the caller's keys has been made, changed or deleted since.
    package func keysStamp() throws(KeystoreError) -> String {
        var call = Call<String>("Keys.GetKeysStamp", [:], isRepeatable: true) { try $0.decoded("stamp") }
        call.timeout = .seconds(30)
        return try run(call)
    }
}
