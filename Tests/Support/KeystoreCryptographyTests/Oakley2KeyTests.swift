import KeystoreCryptography
import SecretMemory
import Testing

/// With the generator as the peer's value, the shared secret is the key's own public value.
@Test func aSharedSecretKeepsItsLeadingZero() throws {
    var key = try Oakley2Key()
    while try key.publicValue[0] != 0 { key = try Oakley2Key() }
    #expect(try key.agree(with: [2]).disclosed == key.publicValue)
}
