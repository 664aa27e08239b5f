import Cryptography
import KeystoreAPI
import POSIX
import Synchronization

/// A key that the agent offers.
final class Identity: Sendable {
    let alias: String
    let key: PublicHalf
    let blob: [UInt8]
    /// Loaded at the first signature, so that listing stays cheap.
    private let checker: Mutex<SignatureChecker?> = Mutex(nil)

    /// `ssh-add` prints it as it comes.
    var comment: String { alias.printable }

    /// Refuses a key that can never sign through an agent, since offering it would only spend one of a login's tries.
    /// What may change back, such as a lock or a lease, does not count.
    init(_ record: Key) throws(Refusal) {
        guard record.purpose == .sign, let key: PublicHalf = record.publicKey.flatMap(PublicHalf.init(der:)) else {
            throw Refusal("it is not a key pair for signing. Create one with `keystorectl create`.")
        }
        guard !record.invalidated else { throw Refusal("it is invalidated. Delete it and create a new one.") }
        guard record.policy.pinAttempts == nil else {
            throw Refusal(
                "it has its own PIN, for which an agent cannot ask. Create a key with --authenticate instead.")
        }
        guard record.usesLeft != 0 else { throw Refusal("it has no uses left. Create a new key.") }
        (alias, self.key, blob) = (record.alias, key, key.sshBlob)
    }

    func hasSigned(_ signable: Signable, signature: [UInt8]) throws(CryptographyError) -> Bool {
        let loaded: SignatureChecker = try checker.withLock { checker throws(CryptographyError) in
            if let checker: SignatureChecker { return checker }
            let loaded: SignatureChecker = try SignatureChecker(key)
            checker = loaded
            return loaded
        }
        return try loaded.isValid(signature: signature, for: signable)
    }
}
