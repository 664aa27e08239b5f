import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import TestSupport
import Testing

private let done = #"{"parameters":{}}"#
private let noKeys = #"{"parameters":{"keys":[]}}"#

/// The name of the case that `body` throws.
private func failure<Value>(of body: () throws -> Value) -> String? {
    let error = #expect(throws: KeystoreError.self, performing: body)
    return error.flatMap { Mirror(reflecting: $0).children.first?.label }
}

@Suite(.timeLimit(.minutes(2)))
struct KeystoreTests {
    @Test func reconnectsAfterARestart() throws {
        let first = try ScriptedServer { _, _ in .reply(done) }
        defer { first.stop() }
        let keystore = try Keystore.connect(socket: first.socket)
        try keystore.deleteKey("a")
        first.stop()
        let second = try ScriptedServer(in: first.folder) { _, _ in .reply(done) }
        defer { second.stop() }
        try keystore.deleteKey("b")
        #expect(second.state.read { $0.calls.map(\.parameters.text) } == [#"{"alias":"b"}"#])
        second.stop()
        #expect(failure { try keystore.deleteKey("c") } == "unreachable")
    }

    @Test(arguments: ["", #"{"param"#])
    func neverRepeatsACallThatMayHaveTakenEffect(partialReply: String) throws {
        let server = try ScriptedServer { _, _ in .hangUp(after: partialReply) }
        defer { server.stop() }
        let calls: [(Keystore) throws -> Any] = [
            { try $0.createKey("a", .p256) }, { try $0.deleteKey("a") }, { try $0.sign([1], with: "a") },
            { try $0.seal(SecretBytes(copying: [1]), with: "a") }, { try $0.unseal([1], with: "a") },
            { try $0.agree([1], with: "a") }, { try $0.purge(owner: "uid:1") }, { try $0.reset() },
        ]
        for call in calls { #expect(failure { try call(Keystore.connect(socket: server.socket)) } == "connectionLost") }
        #expect(server.callCount == calls.count)
    }

    @Test func repeatsAReadOnce() throws {
        let server = try ScriptedServer { number, _ in number == 1 ? .reply(noKeys) : .hangUp(after: "") }
        defer { server.stop() }
        let keystore = try Keystore.connect(socket: server.socket)
        #expect(try keystore.keys().isEmpty)
        #expect(server.callCount == 2)
        #expect(failure { try keystore.keys() } == "connectionLost")
        #expect(server.callCount == 4)
    }

    @Test func cancellingATaskHangsUpAndLeavesTheClientUsable() async throws {
        let server = try ScriptedServer { number, _ in number == 1 ? .staySilent : .reply(noKeys) }
        defer { server.stop() }
        let keystore = try await Keystore.connect(socket: server.socket)
        let task = Task { try await keystore.sign([1], with: "a") }
        #expect(try await server.reaches { $0.calls.last?.method == "io.keystored.Keys.Sign" })
        task.cancel()
        await #expect(throws: KeystoreError.cancelled) { try await task.value }
        #expect(try await server.reaches { $0.open.count < $0.accepted })
        #expect(try await keystore.keys().isEmpty)
    }

    @Test func fiveHundredTasksEachGetTheirOwnReply() async throws {
        let server = try ScriptedServer { _, call in
            .reply(VarlinkReply(JSON(["signature": call.parameters["message"]])).json.text)
        }
        defer { server.stop() }
        let keystore = try await Keystore.connect(socket: server.socket)
        try await withThrowingTaskGroup(of: Void.self) { group in
            for number in 0..<500 {
                group.addTask {
                    let signature = try await keystore.sign(number.bigEndianBytes, with: "a")
                    #expect(signature == number.bigEndianBytes)
                }
            }
            try await group.waitForAll()
        }
        #expect(server.callCount == 500)
    }

    @Test(arguments: [
        "", "garbage", "[]", done, #"{"parameters":7}"#, #"{"parameters":{"signature":"!"}}"#, #"{"error":7}"#,
        #"{"error":"io.keystored.Keys.WrongPin"}"#, #"{"parameters":{"signature":"AQ=="},"continues":true}"#,
    ])
    func reportsGarbageAndRecovers(reply: String) throws {
        let server = try ScriptedServer { number, _ in .reply(number == 0 ? reply : noKeys) }
        defer { server.stop() }
        let keystore = try Keystore.connect(socket: server.socket)
        #expect(failure { try keystore.sign([1], with: "a") } == "malformedReply")
        #expect(try keystore.keys().isEmpty)
    }

    @Test func refusesAReplyPastTheLimit() throws {
        let server = try ScriptedServer { _, _ in .reply(String(repeating: " ", count: Limits.message) + done) }
        defer { server.stop() }
        #expect(failure { try Keystore.connect(socket: server.socket).deleteKey("a") } == "malformedReply")
    }

    @Test func anUnknownErrorKeepsItsName() throws {
        let server = try ScriptedServer { _, _ in .reply(#"{"error":"io.keystored.Keys.Newer","newer":1}"#) }
        defer { server.stop() }
        let keystore = try Keystore.connect(socket: server.socket)
        #expect(throws: KeystoreError.unknown(name: "io.keystored.Keys.Newer")) { try keystore.deleteKey("a") }
    }

    @Test(arguments: [
        (#""policy":{"maxUses":1},"enforcedBy":{"maxUses":"daemon"}"#, true),
        (#""policy":{"maxUses":2},"enforcedBy":{"maxUses":"daemon"}"#, false),
        (#""policy":{"maxUses":1,"newer":1},"enforcedBy":{"maxUses":"daemon","newer":"daemon"}"#, false),
    ])
    func aKeyThatExistsIsTakenOnlyWithTheRestrictionsAskedFor(restrictions: String, isTaken: Bool) throws {
        let key = """
            {"alias":"a","owner":"uid:1","id":"0","algorithm":"p256","purpose":"sign","securityLevel":"software",\
            "origin":"generated","created":0,"invalidated":false,\(restrictions)}
            """
        let server = try ScriptedServer { _, call in
            call.method.hasSuffix("CreateKey")
                ? .reply(#"{"error":"io.keystored.Keys.KeyExists","parameters":{"alias":"a"}}"#)
                : .reply(#"{"parameters":{"key":\#(key)}}"#)
        }
        defer { server.stop() }
        let keystore = try Keystore.connect(socket: server.socket)
        let outcome = Result { () throws(KeystoreError) in
            try keystore.createKeyIfAbsent("a", .p256, policy: Policy(maxUses: 1)).alias
        }
        #expect(outcome == (isTaken ? .success("a") : .failure(.keyExists(alias: "a"))))
    }

    @Test func callsThatSucceedShareAConnection() throws {
        let server = try ScriptedServer { _, _ in .reply(done) }
        defer { server.stop() }
        let keystore = try Keystore.connect(socket: server.socket)
        for alias in ["a", "b"] { try keystore.deleteKey(alias) }
        #expect(server.state.read { $0.accepted } == 1)
    }
}
