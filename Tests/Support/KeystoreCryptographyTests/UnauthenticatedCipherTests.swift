import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SecretMemory
import TestSupport
import Testing

/// The expected bytes are those of `openssl enc`.
@Suite struct UnauthenticatedCipherTests {
    private let text: SecretBytes = SecretBytes(copying: "more than one block".utf8)
    private let iv: SecretBytes = SecretBytes(copying: 0..<16)
    private let key128: SecretBytes
    private let key256: SecretBytes

    init() throws {
        key128 = try SecretBytes(copying: [UInt8](hex: "2b7e151628aed2a6abf7158809cf4f3c"))
        key256 = try SecretBytes(
            copying: [UInt8](hex: "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4"))
    }

    @Test func cbcPadsAndOnlyAForeignCipherLeavesThePadding() throws {
        let sealed = try AESCBC.encrypt(text, key: key128, iv: iv)
        #expect(sealed.hex == "0abef0122e1b050aaba62146078556323ff093913dbcfc96a79ffdd1793d84ee")
        #expect(try AESCBC.decrypt(sealed, key: key128, iv: iv) == text)
        #expect(throws: CryptographyError.notAuthentic) {
            try AESCBC.decrypt(sealed.slice(0..<16), key: key128, iv: iv)
        }
        let padded = try ForeignCipher(named: "AES-128-CBC").decrypt(sealed, key: key128, iv: iv)
        #expect(padded.disclosed == text.disclosed + [UInt8](repeating: 13, count: 13))
    }

    @Test func streamModesKeepTheLength() throws {
        #expect(try AESCFB.encrypt(text, key: key128).hex == "109819693accf1d250629f29dc3b3603aa599f")
        #expect(try AESCFB.encrypt(text, key: key256).hex == "880784e4b4bb1eb7796d23ae2630ca38c6f93f")
        let counted = try AESCTR.apply(to: text, key: key256, iv: iv.disclosed)
        #expect(counted.hex == "dad04838d44de1bcf9d095f98eee4d26143999")
    }

    @Test func aKeyOrAnIVOfAnotherSizeIsRefused() {
        #expect(throws: CryptographyError.invalidKey) { try AESCBC.encrypt(text, key: key256, iv: iv) }
        #expect(throws: CryptographyError.invalidKey) { try AESCFB.encrypt(text, key: key256.slice(0..<24)) }
        #expect(throws: CryptographyError.invalidKey) { try AESCTR.apply(to: text, key: key256, iv: [0]) }
    }
}
