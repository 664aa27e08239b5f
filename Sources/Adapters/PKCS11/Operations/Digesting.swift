import CPKCS11
import KeystoreCryptography
import KeystorePOSIX

/// One digest, from `C_DigestInit` on. It is made in the host's process.
final class Digesting {
    let size: Int
    private(set) var hasParts: Bool = false
    private var digester: Digester?

    init(_ request: CK_MECHANISM) throws {
        guard case .digest(let function) = try Mechanism(request.mechanism).job else {
            throw Failure(CKR_MECHANISM_INVALID)
        }
        try request.requireNoParameter()
        size = function.size
        digester = try Digester(function)
    }

    func add(_ part: UnsafeRawBufferPointer) throws {
        hasParts = true
        try digester?.update(part)
    }

    func finish() throws -> [UInt8] { try required(digester.take()?.finish(), else: CKR_OPERATION_NOT_INITIALIZED) }
}
