import CPKCS11
import KeystoreCryptography
import KeystorePOSIX

/// One digest, from `C_DigestInit` on. It is made in the host's process.
final class Digesting {
    enum Way { case whole, inParts }

    let size: Int
    private var way: Way?
    private var digester: Digester?

    init(_ request: CK_MECHANISM) throws {
        guard case .digest(let function) = try Mechanism(request.mechanism).job else {
            throw Failure(CKR_MECHANISM_INVALID)
        }
        try request.requireNoParameter()
        size = function.size
        digester = try Digester(function)
    }

    /// The host may not mix the two.
    func proceed(_ next: Way) throws {
        try require(way ?? next == next, else: CKR_OPERATION_ACTIVE)
        way = next
    }

    func add(_ part: UnsafeRawBufferPointer) throws { try digester?.update(part) }

    func finish() throws -> [UInt8] { try required(digester.take()?.finish(), else: CKR_OPERATION_NOT_INITIALIZED) }
}
