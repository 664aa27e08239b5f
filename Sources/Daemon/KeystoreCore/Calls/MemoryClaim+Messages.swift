import KeystoreAPI
import KeystorePOSIX

extension MemoryClaim {
    /// Claims what it takes to work on a call or a reply of this size. A small one is covered by its connection's claim.
    package func add(forMessageOf size: Int) throws(SystemError) {
        if size > Limits.smallMessage { try add(size * Limits.copiesInCall) }
    }
}
