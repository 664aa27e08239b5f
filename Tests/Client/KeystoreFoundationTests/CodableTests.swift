import Foundation
import KeystoreTesting
import OfflineVault
import Testing

private func expectRoundTrip<Value: Codable & Equatable>(_ value: Value) throws {
    #expect(try JSONDecoder().decode(Value.self, from: JSONEncoder().encode(value)) == value)
    #expect(try PropertyListDecoder().decode([Value].self, from: PropertyListEncoder().encode([value])) == [value])
}

struct CodableTests {
    @Test func whatTheKeystoreReturnsComesBackTheSame() throws {
        let test = try TestKeystore()
        defer { test.stop() }
        let keystore = test.keystore
        try keystore.createKey("a", .p256, policy: Policy(maxUses: 1), attributes: ["b": "c"])
        try keystore.setSecret("a", to: SecretBytes(copying: [1]), attributes: ["b": "c"])
        try expectRoundTrip(keystore.listKeys())
        try expectRoundTrip(keystore.listSecrets())
        try expectRoundTrip(keystore.status())
        try expectRoundTrip(keystore.userState())
        try expectRoundTrip(keystore.events())
    }

    @Test func aPolicyKeepsEveryRestriction() throws {
        try expectRoundTrip(
            Policy(
                accessibility: .whenUnlocked, authentication: Authentication([.passcode], validSeconds: 1),
                pinAttempts: 1, notBefore: 0, notAfter: 2, maxUses: 3, pcrs: [0, 1],
                lease: LeaseTerms(issuer: [1, 2], subject: "a")))
    }

    @Test func aPolicyIsWrittenAsTheProtocolSpellsIt() throws {
        #expect(try JSONEncoder().encode(Policy()) == Data("{}".utf8))
        #expect(try JSONEncoder().encode(Policy(accessibility: .always)) == Data(#"{"accessibility":"always"}"#.utf8))
    }

    @Test(arguments: [
        #"{"weekdaysOnly":true}"#, #"{"maxuses":1}"#, #"{"accessibility":"never"}"#, #"{"maxUses":1.5}"#,
        #"{"maxUses":"1"}"#, #"{"authentication":{"methods":["passcode"],"quorum":2}}"#,
        #"{"authentication":{"methods":["retina"]}}"#, #"{"lease":{"issuer":"AQ==","subject":"a","audience":"b"}}"#,
        "[]", "null",
    ])
    func aPolicyThatIsNotWhollyUnderstoodIsRefused(text: String) {
        #expect(throws: DecodingError.self) { try JSONDecoder().decode(Policy.self, from: Data(text.utf8)) }
    }
}
