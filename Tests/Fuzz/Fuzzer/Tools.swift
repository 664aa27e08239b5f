import Glibc
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// A broken promise ends the program, so that libFuzzer keeps the input.
func expect(_ holds: Bool, _ promise: String, file: StaticString = #fileID, line: UInt = #line) {
    if !holds { fatalError("Broken: \(promise)", file: file, line: line) }
}

/// Whatever a reader accepts must be written in a form that it reads as the same.
func roundTrip<Value: JSONCodable>(_: Value.Type, _ json: JSON, _ strictness: Strictness) throws {
    guard let written = try? Value(json: json, strictness).json.serialized() else { return }
    let again = try Value(json: JSON(parsing: written, maxValues: .max), strictness)
    expect(again.json.serialized() == written, "\(Value.self) reads what it wrote")
}

/// For parsers that read from a descriptor or a path.
struct ScratchFile {
    private let descriptor: Descriptor

    init(_ path: String) throws { descriptor = try Descriptor(opening: path, flags: O_RDWR | O_CREAT) }

    /// The descriptor is at the start of the file.
    func holding(_ bytes: [UInt8]) throws -> Descriptor {
        try rewound().write(bytes)
        try systemCall("cut \(descriptor.name)") { ftruncate(descriptor.number, bytes.count) }
        return try rewound()
    }

    func rewound() throws -> Descriptor {
        try systemCall("seek in \(descriptor.name)") { lseek(descriptor.number, 0, SEEK_SET) }
        return descriptor
    }
}

/// Keys are the same in every run, so that a finding can be replayed.
func fixedSecret(_ byte: UInt8) -> SecretBytes { [UInt8](repeating: byte, count: 32).secret }

func fixedKey(_ byte: UInt8) throws -> PrivateKey {
    let pair = try KeyPair(secret: fixedSecret(byte), kind: .p256)
    return try PrivateKey(scalar: fixedSecret(byte), publicKey: PublicKey(der: pair.publicHalf.der))
}

extension PrivateKey {
    func sign(message: [UInt8]) throws -> [UInt8] { try sign(digest: HashFunction.sha256.hash(message)) }
}

extension [UInt8] {
    var secret: SecretBytes { SecretBytes(copying: self) }
    var string: String { String(decoding: self, as: UTF8.self) }
}

extension String {
    var ascii: [UInt8] { Array(utf8) }
}
