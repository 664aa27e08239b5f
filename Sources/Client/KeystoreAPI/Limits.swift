/// Every fixed limit of the protocol and the daemon. Sizes are in bytes.
package enum Limits {
    /// How `LimitExceeded` names the limits that hold only while the daemon is busy.
    package enum Passing: String {
        case connections
        case messageMemory = "bytes of messages in flight"
    }

    /// How `LimitExceeded` begins to name the limit that `MaxKeys=` sets.
    package static let recordsOfOwner: String = "keys and secrets of"

    package static let message: Int = 2 << 20
    /// A message up to this size is not charged, so that small calls work whatever others hold. No reply to a call that
    /// changes something exceeds its request by more, unless room for it was taken first.
    package static let smallMessage: Int = 16 << 10
    /// The signatures of one connection that are made side by side. Together their calls are one small message.
    package static let callsUnderWay: Int = 32
    /// The JSON values in one call.
    package static let valuesInCall: Int = 1024
    /// A message to sign, or a plaintext.
    package static let data: Int = 1 << 20
    package static let context: Int = 4096
    package static let reason: Int = 256
    package static let approvalScope: Int = 256
    package static let alias: Int = 128
    package static let challenge: Int = 128
    package static let scope: Int = 255
    /// Per owner. A uid and its apps together get `shareDivisor` times as many.
    package static let scopes: Int = 64
    package static let leaseSubject: Int = 255
    /// Live ones, and nonces that wait, per owner. A uid and its apps together get `shareDivisor` times as many.
    package static let leases: Int = 64
    /// PKCS#8.
    package static let privateKey: Int = 4096
    /// For one key: how many, and their size together.
    package static let certificates: Int = 8
    package static let certificateBytes: Int = 16 << 10
    /// For one key: how many, the size of their names and values together, and that of one name.
    package static let attributes: Int = 32
    package static let attributeBytes: Int = 8 << 10
    package static let attributeName: Int = 128
    /// The most that one key takes in a reply. JSON may need six bytes for one of an attribute.
    package static let keyDescription: Int = 6 * attributeBytes + 2 * certificateBytes
    package static let keysInPage: Int = 1000
    /// The changes to keys that may wait for one watcher.
    package static let unreadChanges: Int = 4096
    package static let eventsInPage: Int = 1000

    package static let secretValue: Int = 1 << 20
    package static let secretLabel: Int = 4096
    package static let contentType: Int = 255
    /// For one secret: how many, and the size of their names and values together.
    package static let secretAttributes: Int = 64
    package static let secretAttributeBytes: Int = 16 << 10
    /// The most that one secret takes in a reply, without its value.
    package static let secretDescription: Int = 6 * (secretAttributeBytes + secretLabel + contentType) + 4096
    package static let secretsInPage: Int = 1000
    /// What the secrets of a uid or unit take in the store, with their earlier values and their descriptions.
    package static let storedSecrets: Int = 64 << 20
    /// The last second of the year 9999.
    package static let latestTime: Int = 253_402_300_799

    /// A recovery kit: its size, its lines, and the size of one line, which has room for a secret's facts and one value.
    package static let kit: Int = 1 << 30
    package static let kitLines: Int = 1_000_000
    package static let kitLine: Int = 7 << 18
    /// The lines in one call or reply. Together they have at most `kitLine` bytes.
    package static let kitLinesInPage: Int = 256
    /// The exported kits, and the restored ones, that the store remembers for one user.
    package static let knownKits: Int = 24
    /// The apps that `GetRecoveryState` names.
    package static let appsInReply: Int = 1000
    /// The most that one record takes in the report of a restore.
    package static let restoreEntry: Int = 4096
    /// A SubjectPublicKeyInfo.
    package static let publicKey: Int = 1024

    /// A passcode or a PIN.
    package static let secret: Int = 1024
    package static let shortestPasscode: Int = 6
    package static let shortestPin: Int = 4
    /// The wrong passcodes in a row that block it, and the most that a PIN can allow.
    package static let attempts: Int = 10
    /// The wrong fingers in a row after which only the passcode brings the reader back.
    package static let wrongFingers: Int = 5
    /// Those after which one call is refused.
    package static let wrongFingersInCall: Int = 3
    /// The NV indices for PINs, per uid or unit.
    package static let pinGuards: Int = 4
    /// Waiting at once, per user.
    package static let prompts: Int = 8
    /// The lasting approvals of one user.
    package static let grants: Int = 1024
    package static let promptTime: Duration = .seconds(60)
    /// The audit events of one owner and kind that are recorded at once. After that it is one a second.
    package static let eventBurst: Int = 200
    /// The audit events of one owner and kind that the store keeps.
    package static let eventsKept: Int = 250

    /// Per uid or unit.
    package static let defaultKeys: Int = 100_000
    /// Per uid or unit.
    package static let defaultConnections: Int = 256
    package static let allConnections: Int = 2048
    /// Of `allConnections`, those that only root can take.
    package static let connectionsKeptForRoot: Int = 64
    /// The memory for all messages that are being read or answered.
    package static let messageMemory: Int = 256 << 20
    package static let messageMemoryKeptForRoot: Int = 8 << 20
    /// While a call is answered, each byte of it or of its reply may be held this many times: parsed, decoded, encoded.
    package static let copiesInCall: Int = 8
    /// A uid gets one part in this many of `messageMemory`, and an app one in this many of whatever its user gets.
    package static let shareDivisor: Int = 4
    /// How long a half-sent message or an unread reply may hold a connection.
    package static let stall: Duration = .seconds(10)
}
