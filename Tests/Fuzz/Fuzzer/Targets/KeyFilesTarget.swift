import KeystoreCryptography
import KeystorePEM
import OfflineVault
import SecretMemory

@testable import KeyFiles

/// Private keys in PEM, DER and OpenSSH's form, PIN records, and secrets that people type.
struct KeyFilesTarget: FuzzTarget {
    private let file: ScratchFile

    init() throws { file = try ScratchFile("record") }

    func run(_ input: [UInt8]) throws {
        if input.first == UInt8(ascii: "{") { _ = try? PINRecord(reading: file.holding(input)) }
        if input.count <= 64 { readTyped(input.secret) }
        _ = try? KeyPair(pkcs8: input.secret)
        // Changes to base64 seldom make sense below it, so OpenSSH's bare form gets its armour here.
        let isBare = input.starts(with: "openssh-key-v1".utf8)
        let text = (isBare ? PEM.text("OPENSSH PRIVATE KEY", input).ascii : input).secret
        guard let pair = try? KeyFile.read(text, passphrase: { try passphrase(for: text) }) else { return }
        let digest = Signable.digest(fixedSecret(1).disclosed, .sha256, .pkcs1)
        let signable = pair.kind == .ed25519 ? .message(text) : digest
        let imported = try KeyPair(pkcs8: pair.pkcs8())
        expect(imported?.publicHalf == pair.publicHalf, "the daemon is given the key that was read")
        expect(try pair.publicHalf.isValid(signature: imported?.sign(signable) ?? [], for: signable), "the key signs")
    }

    /// Only the traditional encryption is cheap. bcrypt refuses an empty passphrase after its options are read.
    private func passphrase(for text: SecretBytes) throws -> SecretBytes {
        let block = PEMBlock.all(in: text).first { $0.kind == .privateKey }
        if block?.dekInfo != nil, block?.label != "OPENSSHPRIVATEKEY" { return "fuzzer".ascii.secret }
        guard block?.label == "OPENSSHPRIVATEKEY" else { throw KeyDecodingError.wrongPassphrase }
        return [UInt8]().secret
    }

    private func readTyped(_ typed: SecretBytes) {
        let code = WrittenCode(reading: typed)
        expect(WrittenCode(reading: code.text).symbols == code.symbols, "a code reads what it wrote")
        expect(typed.decomposed?.normalized == typed.normalized, "a password is the same from any keyboard")
    }
}
