import DeviceBinding
import Foundation
import KeystoreOffload
import KeystorePOSIX
import KeystoreTesting
import Testing

/// A port on loopback at which a test plays the server.
private struct Listener {
    let socket: Descriptor
    let url: String

    init() throws {
        let number = Glibc.socket(AF_INET, Int32(SOCK_STREAM.rawValue), 0)
        socket = Descriptor(owning: number, name: "the listener")
        var address = sockaddr_in()
        address.sin_family = sa_family_t(AF_INET)
        address.sin_addr.s_addr = INADDR_LOOPBACK.bigEndian
        var size = socklen_t(MemoryLayout<sockaddr_in>.size)
        let isReady = withUnsafeMutablePointer(to: &address) {
            $0.withMemoryRebound(to: sockaddr.self, capacity: 1) {
                bind(number, $0, size) == 0 && listen(number, 1) == 0 && getsockname(number, $0, &size) == 0
            }
        }
        try #require(isReady)
        url = "http://127.0.0.1:\(UInt16(bigEndian: address.sin_port))"
    }

    /// Returns once a request has come. With a reply, it returns once the client has read that and hung up.
    func nextRequest(replying reply: String?) async throws -> Descriptor {
        try await Offload.run { _ in
            let connection = try UnixSocket.accept(on: socket)
            _ = try Poll.wait(for: [(connection, .input)], until: nil)
            if let reply {
                try connection.write(reply)
                _ = try connection.readToEnd(limit: 4096)
            }
            return connection
        }
    }
}

struct CancellationTests {
    let password = SecretBytes(copying: "password".utf8)

    @Test(arguments: [nil, "HTTP/1.1 429 Wait\r\nRetry-After: 10\r\nContent-Length: 0\r\n\r\n"])
    func aWaitForTheServerEndsAndLeavesNoKey(reply: String?) async throws {
        let (test, server) = try await (TestKeystore(), Listener())
        defer { test.stop() }
        let account = try await Account(server: server.url, folder: test.folder, keystore: test.keystore)
        let task = Task { try await account.signIn("ada", password: password) }
        let connection = try await server.nextRequest(replying: reply)
        #expect(try await test.keystore.keys().count == 1)
        task.cancel()
        await #expect(throws: CancellationError.self) { try await task.value }
        withExtendedLifetime((server, connection)) {}
        #expect(try await test.keystore.keys().isEmpty)
        #expect(try Files.list(test.folder) == ["default.lock"])
    }

    @Test func aWaitForTheAccountsLockIsNotReportedAsBusy() async throws {
        let (test, server) = try await (TestKeystore(), Listener())
        defer { test.stop() }
        let account = try await Account(server: server.url, folder: test.folder, keystore: test.keystore)
        let holder = Task { try await account.signIn("ada", password: password) }
        let connection = try await server.nextRequest(replying: nil)
        let cancellation = Cancellation()
        cancellation.cancel()
        #expect(throws: CancellationError.self) { try Cancellation.using(cancellation) { try account.token() } }
        UnixSocket.shutDown(connection)
        await #expect(throws: DeviceBindingError.self) { try await holder.value }
    }
}
