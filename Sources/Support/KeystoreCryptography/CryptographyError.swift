internal import CKeystoreOpenSSL
import KeystorePOSIX

package enum CryptographyError: Error, Equatable, CustomStringConvertible {
    /// The ciphertext, its associated data or the key differ from those that were sealed.
    case notAuthentic
    /// The bytes are not a valid key of the expected kind.
    case invalidKey
    /// The library failed for a reason that input does not explain.
    case library(String)

    package var description: String {
        switch self {
        case .notAuthentic: "the data is not authentic"
        case .invalidKey: "the key is not valid"
        case .library(let reason): "a cryptographic library failed: \(reason)"
        }
    }

    /// The failure that OpenSSL has queued on this thread. Taking it empties the queue.
    static func queued() -> CryptographyError {
        defer { ERR_clear_error() }
        return .library(ERR_reason_error_string(ERR_peek_last_error()).map { String(cString: $0) } ?? "no reason given")
    }
}

/// Checks a call that returns 1 on success. `failure` stands in for OpenSSL's reason where input is the cause.
func check(_ result: Int32, else failure: CryptographyError? = nil) throws(CryptographyError) {
    guard result != 1 else { return }
    let queued: CryptographyError = .queued()
    throw failure ?? queued
}

/// An OpenSSL object, freed with its last reference.
final class Handle: @unchecked Sendable {
    let pointer: OpaquePointer
    private let free: (OpaquePointer?) -> Void

    init(
        _ pointer: OpaquePointer?, free: @escaping (OpaquePointer?) -> Void, else failure: CryptographyError? = nil
    ) throws(CryptographyError) {
        guard let pointer else {
            let queued: CryptographyError = .queued()
            throw failure ?? queued
        }
        self.pointer = pointer
        self.free = free
    }

    deinit { free(pointer) }

    /// Lends the pointer, and keeps the object alive meanwhile.
    func use<Result, Failure>(_ body: (OpaquePointer) throws(Failure) -> Result) throws(Failure) -> Result {
        defer { withExtendedLifetime(self) {} }
        return try body(pointer)
    }
}

extension ByteSource {
    /// What one of OpenSSL's `d2i` functions makes of the first value in these bytes.
    func parsed(by decoder: (UnsafeMutablePointer<UnsafePointer<UInt8>?>, Int) -> OpaquePointer?) -> OpaquePointer? {
        withBytes { bytes in
            var next: UnsafePointer<UInt8>? = bytes.start
            return decoder(&next, bytes.count)
        }
    }
}

extension UnsafeRawBufferPointer {
    /// The start of the bytes, for C. It is never null, which OpenSSL often takes to mean "not given".
    var start: UnsafePointer<UInt8> {
        baseAddress?.assumingMemoryBound(to: UInt8.self) ?? ("" as StaticString).utf8Start
    }
}

extension UnsafeMutableRawBufferPointer {
    var start: UnsafeMutablePointer<UInt8> { UnsafeMutablePointer(mutating: UnsafeRawBufferPointer(self).start) }
}
