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
    /// Nil if it signs anything.
    let hosts: HostList?
    /// Whether a use may lead to a prompt or a notice, apart from the one prompt for a first unlock.
    let isShown: Bool
    var certificate: [UInt8]?

    var blobs: [[UInt8]] { [blob, certificate].compactMap { $0 } }

    /// `ssh-add` prints a comment as it comes.
    var offers: [Offer] { blobs.map { Offer(blob: $0, comment: Array(alias.printable.utf8)) } }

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
        hosts = try record.attributes[HostList.attribute].map(HostList.init)
        isShown =
            record.policy.authentication != nil || record.policy.accessibility == .whenUnlocked
            || record.attributes["notify"] != nil
    }
}
