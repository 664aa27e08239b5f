/// Every fixed limit of the protocol and the daemon. Sizes are in bytes.
package enum Limits {
    package static let message: Int = 2 << 20
    /// The JSON values in one call.
    package static let valuesInCall: Int = 1024
    /// A message to sign, or a plaintext.
    package static let data: Int = 1 << 20
    package static let context: Int = 4096
    package static let reason: Int = 256
    package static let alias: Int = 128
    package static let keysInPage: Int = 1000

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
    /// A uid gets one part in this many of `messageMemory`, and an app one in this many of whatever its user gets.
    package static let shareDivisor: Int = 4
    /// How long a half-sent message or an unread reply may hold a connection.
    package static let stall: Duration = .seconds(10)
}
