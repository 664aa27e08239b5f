import KeystoreCryptography
import SSHWire
import Testing

@Suite struct SSHWireTests {
    /// The first three are the examples of RFC 4251.
    @Test(
        arguments: [
            ([0], [0, 0, 0, 0]),
            (
                [9, 0xA3, 0x78, 0xF9, 0xB2, 0xE3, 0x32, 0xA7],
                [0, 0, 0, 8, 9, 0xA3, 0x78, 0xF9, 0xB2, 0xE3, 0x32, 0xA7]
            ),
            ([0x80], [0, 0, 0, 2, 0, 0x80]),
            ([0, 0, 0x7F], [0, 0, 0, 1, 0x7F]),
            ([0, 0, 0xFF, 0], [0, 0, 0, 3, 0, 0xFF, 0]),
        ] as [([UInt8], [UInt8])])
    func numbersAreAsShortAsTheyCanBe(magnitude: [UInt8], encoded: [UInt8]) throws {
        #expect(SSHWriter.mpint(magnitude) == encoded)
        var reader = SSHReader(encoded)
        #expect(try reader.magnitude() == magnitude.drop { $0 == 0 })
    }

    @Test func aNegativeNumberIsMalformed() {
        var reader = SSHReader([0, 0, 0, 2, 0xED, 0xCC] as [UInt8])
        #expect(throws: MalformedSSH()) { try reader.magnitude() }
    }

    @Test(arguments: [
        PublicHalf(.rsa(modulus: [0x80, 1], exponent: [3])), PublicHalf(.ec(bits: 521, point: [4, 1, 2])),
        PublicHalf(.edwards(point: Array(repeating: 9, count: 32))),
    ])
    func aKeyIsReadAsItWasWritten(key: PublicHalf) throws {
        var reader = SSHReader(key.sshBlob)
        #expect(try PublicHalf(sshType: reader.name(), reading: &reader) == key)
        #expect(reader.rest.isEmpty)
    }

    @Test func aKeysFieldsMustBeThoseOfItsType() throws {
        func read(_ type: String) throws -> PublicHalf? {
            var reader = SSHReader(SSHWriter.string("nistp384") + SSHWriter.string([4]))
            return try PublicHalf(sshType: type, reading: &reader)
        }
        #expect(try read("ecdsa-sha2-nistp384")?.bits == 384)
        #expect(try read("ssh-dss") == nil)
        for type in ["ecdsa-sha2-nistp256", "ssh-ed25519"] { #expect(throws: MalformedSSH()) { try read(type) } }
    }
}
