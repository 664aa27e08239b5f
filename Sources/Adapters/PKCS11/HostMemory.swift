import CPKCS11

public typealias BytePointer = UnsafeMutablePointer<UInt8>
public typealias NumberPointer = UnsafeMutablePointer<CK_ULONG>

/// Checked views of what the host program passes. None outlives the call.
enum HostMemory {
    /// `CK_UNAVAILABLE_INFORMATION`, which Swift cannot import.
    static var unavailable: CK_ULONG { .max }

    static func array<Element>(
        _ start: UnsafeMutablePointer<Element>?, _ count: CK_ULONG
    ) throws -> UnsafeMutableBufferPointer<Element> {
        try require(count <= Int.max / MemoryLayout<Element>.stride, else: CKR_ARGUMENTS_BAD)
        try require(start != nil || count == 0, else: CKR_ARGUMENTS_BAD)
        return UnsafeMutableBufferPointer(start: start, count: Int(count))
    }

    static func bytes(_ start: UnsafeMutableRawPointer?, _ count: CK_ULONG) throws -> UnsafeRawBufferPointer {
        UnsafeRawBufferPointer(try array(start?.assumingMemoryBound(to: UInt8.self), count))
    }

    /// The convention for output (section 5.2): reports the size, and returns nil if that is all that was asked.
    static func room<Element>(
        for needed: Int, at start: UnsafeMutablePointer<Element>?, _ size: NumberPointer?
    ) throws -> UnsafeMutableBufferPointer<Element>? {
        let size = try required(size)
        let isEnough = start == nil || size.pointee >= needed
        size.pointee = CK_ULONG(needed)
        try require(isEnough, else: CKR_BUFFER_TOO_SMALL)
        return start.map { UnsafeMutableBufferPointer(start: $0, count: needed) }
    }

    /// Fills a text field, which is padded with blanks and has no terminator.
    static func write<Field>(_ text: String, to field: inout Field) {
        withUnsafeMutableBytes(of: &field) { bytes in
            bytes.initializeMemory(as: UInt8.self, repeating: UInt8(ascii: " "))
            bytes.copyBytes(from: text.utf8.prefix(bytes.count))
        }
    }
}

extension CK_MECHANISM {
    func parameter<Parameter: BitwiseCopyable>(as type: Parameter.Type) throws -> Parameter {
        try require(ulParameterLen == MemoryLayout<Parameter>.size, else: CKR_MECHANISM_PARAM_INVALID)
        return UnsafeRawPointer(try required(pParameter, else: CKR_MECHANISM_PARAM_INVALID)).loadUnaligned(as: type)
    }

    func requireNoParameter() throws { try require(ulParameterLen == 0, else: CKR_MECHANISM_PARAM_INVALID) }
}
