import CPKCS11
import KeystorePOSIX
import SecretMemory

/// The attributes that the host passes in. The values stay in its memory, since they may be secrets.
struct Template {
    typealias Item = (type: CK_ATTRIBUTE_TYPE, value: UnsafeRawBufferPointer)

    private static let maxItems: Int = 256
    private static let maxValueSize: Int = 1 << 20

    let items: [Item]

    init(_ start: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG) throws {
        try require(count <= Self.maxItems, else: CKR_ARGUMENTS_BAD)
        items = try HostMemory.array(start, count).map { attribute in
            try require(attribute.ulValueLen <= Self.maxValueSize, else: CKR_ATTRIBUTE_VALUE_INVALID)
            return (attribute.type, try HostMemory.bytes(attribute.pValue, attribute.ulValueLen))
        }
    }

    init(joining first: Template, _ second: Template) { items = first.items + second.items }

    /// An attribute may be given twice, but only with one value.
    func bytes(_ type: CK_ATTRIBUTE_TYPE) throws -> [UInt8]? {
        let given = items.filter { $0.type == type }
        try require(given.allSatisfy { $0.value.elementsEqual(given[0].value) }, else: CKR_TEMPLATE_INCONSISTENT)
        return given.first.map { Array($0.value) }
    }

    func needed(_ type: CK_ATTRIBUTE_TYPE) throws -> [UInt8] {
        try required(bytes(type), else: CKR_TEMPLATE_INCOMPLETE)
    }

    func secret(_ type: CK_ATTRIBUTE_TYPE, limit: Int) throws -> SecretBytes {
        let given = try required(items.first { $0.type == type }, else: CKR_TEMPLATE_INCOMPLETE).value
        try require(given.count <= limit, else: CKR_ATTRIBUTE_VALUE_INVALID)
        return SecretBytes(copying: given)
    }

    func flag(_ type: CK_ATTRIBUTE_TYPE) throws -> Bool? {
        try fixed(type, as: CK_BBOOL.self).map { $0 != 0 }
    }

    func number(_ type: CK_ATTRIBUTE_TYPE) throws -> CK_ULONG? { try fixed(type, as: CK_ULONG.self) }

    private func fixed<Value: BitwiseCopyable>(_ type: CK_ATTRIBUTE_TYPE, as _: Value.Type) throws -> Value? {
        guard let bytes = try bytes(type) else { return nil }
        try require(bytes.count == MemoryLayout<Value>.size, else: CKR_ATTRIBUTE_VALUE_INVALID)
        return bytes.withUnsafeBytes { $0.loadUnaligned(as: Value.self) }
    }
}
