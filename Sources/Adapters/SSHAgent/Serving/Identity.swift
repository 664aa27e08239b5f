import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SSHWire

/// A key that the agent offers.
struct Identity: Sendable {
    let alias: String
    let id: String
    let key: PublicHalf
    let blob: [UInt8]

    /// `ssh-add` prints it as it comes.
    var comment: String { alias.printable }

    /// Refuses a key that can never sign through an agent, since offering it would only spend one of a login's tries.
    /// What may change back, such as a lock or a lease, does not count.
    init(_ record: Key) throws(Refusal) {
        guard record.purpose == .sign, let key = record.publicKey.flatMap(PublicHalf.init(der:)),
            key.kind != nil
        else {
            throw Refusal("it is not a key pair for signing. Create one with `keystorectl create`.")
        }
        guard !record.invalidated else { throw Refusal("it is invalidated. Delete it and create a new one.") }
        guard record.policy.pinAttempts == nil else {
            throw Refusal(
                "it has its own PIN, for which an agent cannot ask. Create a key with --authenticate instead.")
        }
        guard record.usesLeft != 0 else { throw Refusal("it has no uses left. Create a new key.") }
        alias = record.alias
        id = record.id
        self.key = key
        blob = key.sshBlob
    }
}
