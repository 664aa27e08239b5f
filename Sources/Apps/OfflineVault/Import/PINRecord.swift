import Glibc
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// Another program's root key, encrypted under a PIN alone. It falls to an offline search, so it is only ever read.
package struct PINRecord {
    package enum Problem: Error, Equatable {
        case malformed(reason: String)
        /// The format cannot tell a wrong PIN from changed bytes.
        case wrongPIN
        case nameTaken(String)
    }

    /// The field in which a vault keeps the root key.
    package static let field: String = "key"

    private static let fileLimit: Int = 64 << 10
    /// The bound keeps an edited record from occupying the machine.
    private static let allowedRounds: ClosedRange<Int> = 1...10_000_000
    private static let materialSize: Int = 80

    private let salt: [UInt8]
    private let rounds: Int
    private let normalizesPIN: Bool
    /// IV, tag and ciphertext.
    private let material: SecretBytes

    package init(reading input: Descriptor) throws {
        do {
            let text = try SecretBytes(readingToEndOf: input, limit: Self.fileLimit).text(of: input.name)
            var fields = try Fields(JSON(parsing: text, maxValues: 1024), .ignoreUnknown)
            let form = try fields.optional("pwNorm") ?? 0
            guard form == 0 || form == 1 else { throw Problem.malformed(reason: "pwNorm must be 0 or 1") }
            normalizesPIN = form == 1
            salt = try fields.required("salt", as: Bytes.self).array
            rounds = try fields.required("rounds")
            material = try fields.required("keyMaterial")
        } catch let error as JSONError {
            throw Problem.malformed(reason: error.description)
        } catch let error as SystemError where error.code == EFBIG {
            throw Problem.malformed(reason: "it is longer than \(Self.fileLimit >> 10) KiB")
        }
        guard !salt.isEmpty else { throw Problem.malformed(reason: "salt is empty") }
        guard Self.allowedRounds.contains(rounds) else {
            throw Problem.malformed(reason: "rounds must be 1 to \(Self.allowedRounds.upperBound)")
        }
        guard material.count == Self.materialSize else {
            throw Problem.malformed(reason: "keyMaterial must be \(Self.materialSize) bytes")
        }
    }

    package func rootKey(pin typed: SecretBytes) throws -> SecretBytes {
        guard let pin = normalizesPIN ? typed.decomposed : typed else { throw Problem.wrongPIN }
        let key = try PBKDF2.derive(from: pin.withoutSurroundingBlanks, salt: salt, rounds: rounds)
        let iv = material.slice(0..<16).disclosed
        let tag = material.slice(16..<48)
        let ciphertext = material.slice(48..<80)
        let digest = try HashFunction.sha256.hash(SecretBytes(joining: iv, ciphertext))
        guard try HMAC.authenticate(digest, key: key).equalsInConstantTime(tag) else { throw Problem.wrongPIN }
        return try AESCTR.apply(to: ciphertext, key: key, iv: iv)
    }
}

extension PINRecord.Problem: DiagnosticError {
    package var domain: String { "Vault" }

    package var diagnostic: Diagnostic {
        switch self {
        case .malformed(let reason):
            ("BadRecord", .failed, "that is no PIN record: \(reason)", "Export it again, and give that file.")
        case .wrongPIN:
            ("WrongRecordPin", .refused, "wrong PIN for this record, or the record is damaged", "Try again.")
        case .nameTaken(let name):
            ("AlreadyExists", .failed, "the vault has '\(name)' already", "Give another --name.")
        }
    }
}

extension UnlockedVault {
    /// Replaces nothing, since an earlier root key may be the only copy.
    package func add(rootKey: SecretBytes, as name: String) throws {
        try writing { index in
            guard try index.object(named: name) == nil else { throw PINRecord.Problem.nameTaken(name) }
            let object = try Object(new: .record)
            try index.save(object, as: name)
            try index.set([PINRecord.field: rootKey], in: object)
        }
    }
}
