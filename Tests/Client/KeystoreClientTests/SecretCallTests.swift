import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import Testing

/// The blocking and the `async` form of each call send the same, and read the same.
@Suite(.timeLimit(.minutes(1)))
struct SecretCallTests {
    private let server: ScriptedServer
    private let keystore: Keystore
    private let value = SecretBytes(copying: "new".utf8)

    init() throws {
        let secret = """
            {"name":"a","owner":"uid:1","label":"l","attributes":{"k":"v"},"contentType":"t",\
            "policy":{"accessibility":"always"},"enforcedBy":{},"created":1,"modified":2,"hasPrevious":true,\
            "recoverable":false,"damaged":false}
            """
        server = try ScriptedServer { _, _ in
            .reply(#"{"parameters":{"secret":\#(secret),"value":"bmV3","secrets":[\#(secret)],"next":"a"}}"#)
        }
        keystore = try Keystore.connect(socket: server.socket).acting(for: "uid:1")
    }

    @Test func blocking() throws {
        defer { server.stop() }
        let set = try keystore.setSecret(
            "a", to: value, label: "l", attributes: ["k": "v"], contentType: "t", recoverable: false, expect: .absent,
            created: 1, modified: 2)
        let read = try keystore.secret("a", previous: true, ask: false, reason: "r")
        let described = try keystore.describeSecret("a")
        let page = try keystore.listSecrets(prefix: "p", attributes: ["k": "v"], after: "b", limit: 3)
        try keystore.deleteSecret("a")
        check([set, read.secret, described] + page.secrets, read.value, next: page.next)
    }

    @Test func awaited() async throws {
        defer { server.stop() }
        let set = try await keystore.setSecret(
            "a", to: value, label: "l", attributes: ["k": "v"], contentType: "t", recoverable: false, expect: .absent,
            created: 1, modified: 2)
        let read = try await keystore.secret("a", previous: true, ask: false, reason: "r")
        let described = try await keystore.describeSecret("a")
        let page = try await keystore.listSecrets(prefix: "p", attributes: ["k": "v"], after: "b", limit: 3)
        try await keystore.deleteSecret("a")
        check([set, read.secret, described] + page.secrets, read.value, next: page.next)
    }

    private func check(_ secrets: [Secret], _ read: SecretBytes, next: String?) {
        #expect(secrets.map(\.attributes) == Array(repeating: ["k": "v"], count: 4))
        #expect(read == value && next == "a")
        let calls = server.state.read { $0.calls }
        #expect(
            calls.map(\.method)
                == ["SetSecret", "GetSecret", "DescribeSecret", "ListSecrets", "DeleteSecret"].map {
                    "io.keystored.Secrets.\($0)"
                })
        #expect(
            calls.map(\.parameters.text) == [
                #"{"value":"bmV3","label":"l","attributes":{"k":"v"},"contentType":"t","created":1,"modified":2,"#
                    + #""name":"a","recoverable":false,"expect":"absent","owner":"uid:1"}"#,
                #"{"name":"a","previous":true,"ask":false,"reason":"r","owner":"uid:1"}"#,
                #"{"name":"a","owner":"uid:1"}"#,
                #"{"prefix":"p","attributes":{"k":"v"},"after":"b","limit":3,"owner":"uid:1"}"#,
                #"{"name":"a","owner":"uid:1"}"#,
            ])
    }
}
