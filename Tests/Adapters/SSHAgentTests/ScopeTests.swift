import KeystoreCryptography
import SSHWire
import SecretMemory
import Testing

@testable import SSHAgent

@Suite struct ScopeTests {
    private func bind(_ host: UInt8, session: UInt8 = 0, forwarding: Bool = false, isForged: Bool = false) throws
        -> SessionBind
    {
        let pair = try KeyPair(secret: SecretBytes(copying: [UInt8](repeating: host, count: 32)), kind: .ed25519)
        let signature = try SignatureScheme(for: pair.publicHalf, flags: 0, data: [])
            .encode(pair.sign(.message(SecretBytes(copying: isForged ? [] : [session]))))
        return SessionBind(
            hostKey: pair.publicHalf.sshBlob, sessionID: [session], signature: signature, isForwarding: forwarding)
    }

    private func scope(_ binds: [SessionBind?], _ data: SignedData) throws -> String {
        var route = Route()
        for bind in binds { try? route.add(bind) }
        return try route.scope(of: data)
    }

    private func login(_ bind: SessionBind, user: UInt8 = 0) -> SignedData {
        .login(sessionID: bind.sessionID, user: [user], hostKey: bind.hostKey)
    }

    @Test func eachWayAndEachAimHasItsOwnScope() throws {
        let a = try bind(1, forwarding: true)
        let b = try bind(2, forwarding: true)
        let forged = try bind(1, forwarding: true, isForged: true)
        // Those that prove nothing are here twice, since not even they may share.
        let ways: [[SessionBind?]] = [
            [], [a], [b], [a, b], [b, a], [forged], [forged], [a, forged], [forged, a], [nil], [nil],
        ]
        let first = try bind(3)
        let second = try bind(4)
        let scopes = try ways.flatMap { way -> [String] in
            try [
                scope(way + [first], login(first)), scope(way + [second], login(second)), scope(way, login(first)),
                scope(way, .document(namespace: [1])), scope(way, .document(namespace: [2])), scope(way, .other),
            ]
        }
        #expect(Set(scopes).count == scopes.count)
    }

    @Test func sessionsWithOneHostShareAScope() throws {
        let first = try bind(3, session: 1)
        let second = try bind(3, session: 2)
        #expect(try scope([first], login(first)) == scope([second], login(second, user: 1)))
        #expect(
            try scope([bind(1, session: 3, forwarding: true), first], login(first))
                == scope([bind(1, session: 4, forwarding: true), second], login(second)))
        #expect(try scope([first], login(first)) != scope([first], login(second)))
    }
}
