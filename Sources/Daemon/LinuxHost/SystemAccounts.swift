import KeystoreCore
import KeystorePolicyFiles

/// The accounts that the C library finds.
package struct SystemAccounts: AccountDirectory {
    package init() {}

    package func name(of uid: UInt32) throws -> String? { try Accounts.name(of: uid) }
}
