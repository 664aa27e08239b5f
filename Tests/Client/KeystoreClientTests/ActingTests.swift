import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import Testing

/// No call of a client that acts for an owner is quietly made for the caller instead.
@Suite(.timeLimit(.minutes(1)))
struct ActingTests {
    private let server: ScriptedServer
    private let keystore: Keystore
    private let terms = LeaseTerms(issuer: [1], subject: "device")
    private let secret = SecretBytes(copying: [1])

    init() throws {
        server = try ScriptedServer { _, _ in .reply(#"{"error":"io.keystored.Keys.DeviceLocked"}"#) }
        keystore = try Keystore.connect(socket: server.socket)
    }

    private var userCalls: [(Keystore) throws -> Any] {
        [
            { try $0.userState() }, { try $0.lock() }, { try $0.unlock() }, { try $0.setPasscode(secret) as Any },
            { try $0.events() }, { try $0.watchLockState() },
        ]
    }

    private var keyCalls: [(Keystore) throws -> Any] {
        [
            { try $0.key("a") }, { try $0.deleteKey("a") }, { try $0.renameKey("a", to: "b") },
            { try $0.restrictKey("a", to: Policy(maxUses: 1)) }, { try $0.setAttributes([:], of: "a") },
            { try $0.updateAttributes([:], of: "a") }, { try $0.setCertificates([], for: "a") },
            { try $0.attestX509("a", challenge: [1]) },
        ]
    }

    private func sent(_ field: String, by calls: [(Keystore) throws -> Any], for owner: String) -> [String?] {
        defer { server.stop() }
        for call in calls { #expect(throws: KeystoreError.self) { try call(keystore.acting(for: owner)) } }
        return server.state.read { $0.calls.map { $0.parameters[field]?.text } }
    }

    @Test func callsAboutKeysNameTheOwner() {
        let credential = AttestationKeyCredential(
            scope: "s", credentialBlob: [], encryptedSecret: [], sealedCertificates: [])
        let calls: [(Keystore) throws -> Any] =
            keyCalls + [
                { try $0.watchKeys() }, { try $0.keys(prefix: "a") },
                { try $0.beginLease(terms) }, { try $0.renewLease(terms, lease: "l") },
                { try $0.seal(secret, with: "a") },
                { try $0.endorsement(scope: "s") }, { try $0.certifyAttestationKey(credential) },
            ]
        #expect(sent("owner", by: calls, for: "unit:a.service") == calls.map { _ in #""unit:a.service""# })
    }

    @Test func callsAboutOneKeyNameItsID() {
        let calls = keyCalls.map { call in { (keystore: Keystore) in try call(keystore.expecting(id: "ab")) } }
        #expect(sent("id", by: calls, for: "uid:1") == calls.map { _ in #""ab""# })
    }

    @Test(arguments: ["uid:1000", "uid:1000/app:a"]) func callsAboutAUserNameTheOwnersUser(owner: String) {
        #expect(sent("uid", by: userCalls, for: owner) == userCalls.map { _ in "1000" })
    }

    @Test func aServiceHasNoUserToAskAbout() {
        #expect(sent("uid", by: userCalls, for: "unit:a.service") == [])
    }
}
