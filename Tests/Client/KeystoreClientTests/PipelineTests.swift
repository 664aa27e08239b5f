import KeystoreClient
import KeystoreJSON
import KeystoreVarlink
import Testing

private let none = ScriptedServer.Step.reply(#"{"parameters":{}}"#)

extension VarlinkCall {
    fileprivate var isAtOnce: Bool { method == "io.keystored.Keys.SignAtOnce" }
    fileprivate var digest: [UInt8] {
        parameters["digest"].flatMap { try? Bytes(json: $0, .refuseUnknown) }?.array ?? []
    }
    /// A signature that is the digest itself.
    fileprivate var echo: ScriptedServer.Step { .reply(VarlinkReply(JSON(["signature": Bytes(digest)])).json.text) }
}

@Suite(.timeLimit(.minutes(1)))
struct PipelineTests {
    private let digests = (0..<200).map { [UInt8($0)] }

    @Test func aCallIsSentBeforeTheOneAheadOfItIsAnswered() async throws {
        let reply = #"{"parameters":{"signature":"AQ=="}}"#
        let server = try ScriptedServer { number, _ in [.reply(reply), .staySilent, .replies([reply, reply])][number] }
        defer { server.stop() }
        let keystore = try await Keystore.connect(socket: server.socket)
        #expect(try await keystore.sign(digests: [[0], [1], [2]], with: "a") == [[1], [1], [1]])
        #expect(server.state.read { $0.accepted } == 1)
    }

    @Test func aSignatureThatWaitsHoldsUpNoOther() async throws {
        let server = try ScriptedServer { _, call in
            let alias = call.parameters.text("alias")
            if call.isAtOnce { return alias == "quick" ? call.echo : none }
            return alias == "slow" && call.method.hasSuffix("Sign") ? .staySilent : call.echo
        }
        defer { server.stop() }
        let keystore = try await Keystore.connect(socket: server.socket)
        let waiting = (0..<40).map { _ in Task { try await keystore.sign(digest: [0], with: "slow") } }
        defer { for task in waiting { task.cancel() } }
        #expect(try await server.reaches { $0.calls.count { !$0.isAtOnce } == 8 })
        for alias in ["quick", "in the TPM"] {
            #expect(try await keystore.sign(digest: [1], with: alias) == [1])
            #expect(try await keystore.sign(digests: [[2], [3]], with: alias) == [[2], [3]])
        }
        try await keystore.deleteKey("slow")
    }

    @Test(arguments: [
        none, .hangUp(after: ""),
        .reply(#"{"error":"org.varlink.service.MethodNotFound","parameters":{"method":"m"}}"#),
    ])
    func whatIsNotSignedAtOnceIsSignedInTurn(step: ScriptedServer.Step) async throws {
        let server = try ScriptedServer { _, call in call.isAtOnce && call.digest[0] % 50 == 7 ? step : call.echo }
        defer { server.stop() }
        let keystore = try await Keystore.connect(socket: server.socket)
        #expect(try await keystore.sign(digests: digests, with: "a") == digests)
        #expect(try await keystore.sign(digest: [57], with: "a") == [57])
        #expect(
            server.state.read { $0.calls.filter { !$0.isAtOnce }.map(\.digest) } == [[7], [57], [107], [157], [57]])
    }

    @Test func aKeyThatAlwaysWaitsIsAskedOnceInVainForEachDigest() throws {
        let server = try ScriptedServer { _, call in call.isAtOnce ? none : call.echo }
        defer { server.stop() }
        #expect(try Keystore.connect(socket: server.socket).sign(digests: digests, with: "a") == digests)
        #expect(server.callCount == 2 * digests.count)
    }

    @Test func theFirstErrorEndsManyDigests() throws {
        let server = try ScriptedServer { _, call in
            call.digest[0] == 100 ? .reply(#"{"error":"io.keystored.Keys.DeviceLocked"}"#) : call.echo
        }
        defer { server.stop() }
        let keystore = try Keystore.connect(socket: server.socket)
        #expect(try keystore.sign(digests: [], with: "a").isEmpty)
        #expect(throws: KeystoreError.deviceLocked) { try keystore.sign(digests: digests, with: "a") }
        #expect(server.callCount < digests.count)
        #expect(try keystore.sign(digests: [[1], [2]], with: "a") == [[1], [2]])
    }

    @Test func cancellingManyDigestsHangsUp() async throws {
        let server = try ScriptedServer { _, _ in .staySilent }
        defer { server.stop() }
        let keystore = try await Keystore.connect(socket: server.socket)
        let task = Task { try await keystore.sign(digests: digests, with: "a") }
        #expect(try await server.reaches { !$0.calls.isEmpty })
        task.cancel()
        await #expect(throws: KeystoreError.cancelled) { try await task.value }
        #expect(try await server.reaches { $0.open.isEmpty })
    }
}
