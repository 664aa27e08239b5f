import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import TestSupport
import Testing

@testable import KeystoreClient

@Suite(.timeLimit(.minutes(2)))
struct ConnectionTests {
    private let call = VarlinkCall("io.keystored.Keys.DeleteKey", JSON(["alias": "a"]))

    @Test func givesUpOnADaemonThatNeverStarts() throws {
        let folder = try TemporaryFolder()
        let listener = try UnixSocket.listen(at: folder.path + "/socket", mode: 0o600)
        defer { withExtendedLifetime((folder, listener)) {} }
        let connection = try Connection(to: folder.path + "/socket", startTimeout: .zero)
        #expect(try connection.send(call))
        #expect(throws: KeystoreError.unread) { try connection.receive(within: nil) }
        #expect(throws: KeystoreError.unread) { try connection.wait(by: { _, _ in false }, within: nil) }
    }

    @Test func doesNotBlameTheStartOnceTheCallIsRead() throws {
        let folder = try TemporaryFolder()
        let listener = try UnixSocket.listen(at: folder.path + "/socket", mode: 0o600)
        let connection = try Connection(to: folder.path + "/socket", startTimeout: .zero)
        #expect(try connection.send(call))
        let daemon = MessageStream(try UnixSocket.accept(on: listener), maxSize: 4096, timeout: .seconds(60))
        defer { withExtendedLifetime((folder, daemon)) {} }
        #expect(try daemon.receive() != nil)
        #expect(throws: KeystoreError.silence) { try connection.receive(within: .zero) }
    }
}
