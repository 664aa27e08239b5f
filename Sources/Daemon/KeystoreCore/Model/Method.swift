import KeystoreAPI

/// A way for the user to approve a use.
enum Method: String, Word {
    typealias Public = AuthenticationMethod

    case passcode, fingerprint, polkit, presence
}
