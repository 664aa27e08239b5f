import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import TestSupport
import Testing

private func more(_ parameters: String) -> String { #"{"parameters":\#(parameters),"continues":true}"# }

private func secret(_ text: String) -> SecretBytes { SecretBytes(copying: text.utf8) }

@Suite(.timeLimit(.minutes(2)))
struct UserTests {
    @Test func aPasscodeTravelsAsBase64AndARecoveryCodeAsText() throws {
        let server = try ScriptedServer { number, _ in
            .reply(number == 0 ? #"{"parameters":{"recoveryCode":"CD-34"}}"# : #"{"parameters":{"recoveryCode":null}}"#)
        }
        defer { server.stop() }
        let keystore = try Keystore.connect(socket: server.socket)
        #expect(
            try keystore.setPasscode(secret("new"), proof: .recoveryCode(secret("AB-12")), uid: 7) == secret("CD-34"))
        #expect(try keystore.setPasscode(secret("new"), proof: .passcode(secret("old"))) == nil)
        #expect(throws: KeystoreError.invalidParameter(parameter: "recoveryCode", reason: "must be UTF-8")) {
            try keystore.setPasscode(secret("new"), proof: .recoveryCode(SecretBytes(copying: [0xFF])))
        }
        #expect(
            server.state.read { $0.calls.map(\.parameters.text) } == [
                #"{"passcode":"bmV3","recoveryCode":"AB-12","uid":7}"#, #"{"passcode":"bmV3","current":"b2xk"}"#,
            ])
    }

    @Test func neverRepeatsAGuess() throws {
        let server = try ScriptedServer { _, _ in .hangUp(after: "") }
        defer { server.stop() }
        let calls: [(Keystore) throws -> Any?] = [
            { try $0.unlock(passcode: secret("a")) }, { try $0.answerPrompt("1", passcode: secret("a")) },
            { try $0.setPasscode(secret("b"), proof: .passcode(secret("a"))) },
        ]
        for call in calls { #expect(throws: KeystoreError.self) { try call(Keystore.connect(socket: server.socket)) } }
        #expect(server.callCount == calls.count)
    }

    @Test func aWatchGivesItsEventsInOrderAndThenSaysThatTheDaemonLeft() throws {
        let prompt = #"{"prompt":{"id":"1","caller":"c","alias":"k","operation":"sign","methods":["passcode"]}}"#
        let server = try ScriptedServer { _, _ in
            .replies([more("{}"), more(prompt), more(#"{"newer":1}"#), more(#"{"ended":"1"}"#)])
        }
        defer { server.stop() }
        let watch = try Keystore.connect(socket: server.socket).watchPrompts(ownCallsOnly: true)
        #expect(server.state.read { $0.calls.map(\.parameters.text) } == [#"{"ownCallsOnly":true}"#])
        let expected = Prompt(id: "1", caller: "c", alias: "k", operation: "sign", reason: nil, methods: [.passcode])
        #expect(try [watch.next(), watch.next()] == [.opened(expected), .ended(id: "1")])
        server.stop()
        for _ in 0..<2 {
            #expect(throws: KeystoreError.connectionLost(reason: "it closed the connection")) { try watch.next() }
        }
    }

    @Test func aRefusedWatchFailsWhenItIsOpened() throws {
        let server = try ScriptedServer { _, _ in .reply(#"{"error":"org.varlink.service.PermissionDenied"}"#) }
        defer { server.stop() }
        #expect(throws: KeystoreError.permissionDenied(reason: nil)) {
            try Keystore.connect(socket: server.socket).watchPrompts()
        }
    }

    @Test func cancellingItsReaderEndsAWatchAndHangsUp() async throws {
        let server = try ScriptedServer { _, _ in .replies([more(#"{"locked":true}"#), more(#"{"locked":false}"#)]) }
        defer { server.stop() }
        let watch = try await Keystore.connect(socket: server.socket).watchLockState()
        var states: [Bool] = []
        for try await locked in watch.prefix(2) { states.append(locked) }
        #expect(states == [true, false])
        let reader = Task { try await watch.next() }
        reader.cancel()
        await #expect(throws: KeystoreError.cancelled) { try await reader.value }
        #expect(try await server.reaches { $0.open.isEmpty })
        await #expect(throws: KeystoreError.cancelled) { try await watch.next() }
    }

    @Test func releasingAWatchHangsUp() async throws {
        let server = try ScriptedServer { _, _ in .reply(more("{}")) }
        defer { server.stop() }
        _ = try await Keystore.connect(socket: server.socket).watchPrompts()
        #expect(try await server.reaches { $0.calls.count == 1 && $0.open.isEmpty })
    }
}
