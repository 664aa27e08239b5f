import CPKCS11
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

enum AttributeValue {
    case bytes([UInt8])
    case flag(Bool)
    /// A secret that the host may read.
    case secret(SecretBytes)
    /// The object has it, and never tells.
    case sensitive

    static func number(_ number: CK_ULONG) -> AttributeValue { numbers([number]) }

    static func numbers(_ numbers: [CK_ULONG]) -> AttributeValue { .bytes(numbers.withUnsafeBytes { Array($0) }) }

    /// Nil if it is sensitive.
    var content: (any ByteSource)? {
        switch self {
        case .bytes(let bytes): bytes
        case .flag(let isSet): [isSet ? 1 : 0] as [UInt8]
        case .secret(let secret): secret
        case .sensitive: nil
        }
    }

    func equals(_ other: UnsafeRawBufferPointer) -> Bool {
        if case .flag(let isSet) = self { return other.count == 1 && (other[0] != 0) == isSet }
        return content?.equalsInConstantTime(other) == true
    }
}

/// All that an object has.
struct Attributes {
    private var values: [CK_ATTRIBUTE_TYPE: AttributeValue] = [:]

    static var ofTokenObject: Attributes {
        Attributes(values: [CKA_TOKEN: .flag(true), CKA_MODIFIABLE: .flag(true), CKA_COPYABLE: .flag(false)])
    }

    subscript(type: CK_ATTRIBUTE_TYPE) -> AttributeValue? {
        get { values[type] }
        set { values[type] = newValue }
    }

    mutating func set(_ types: [CK_ATTRIBUTE_TYPE], to value: AttributeValue) {
        for type in types { values[type] = value }
    }

    mutating func describe(_ key: PublicHalf) {
        values[CKA_PUBLIC_KEY_INFO] = .bytes(key.der)
        switch key.numbers {
        case .rsa(let modulus, let exponent):
            values[CKA_MODULUS] = .bytes(modulus)
            values[CKA_PUBLIC_EXPONENT] = .bytes(exponent)
        case .ec(_, let point), .edwards(let point): values[CKA_EC_POINT] = .bytes(DER.octets(point))
        }
    }

    func isSet(_ type: CK_ATTRIBUTE_TYPE) -> Bool {
        values[type]?.content?.withBytes { $0.contains { $0 != 0 } } == true
    }

    func isOf(_ kind: CK_OBJECT_CLASS) -> Bool { withUnsafeBytes(of: kind) { values[CKA_CLASS]?.equals($0) == true } }

    /// Nil unless the object is a public key.
    var publicKey: PublicHalf? {
        guard isOf(CKO_PUBLIC_KEY), case .bytes(let der) = values[CKA_PUBLIC_KEY_INFO] else { return nil }
        return PublicHalf(der: der)
    }

    func match(_ template: Template) -> Bool { template.items.allSatisfy { values[$0.type]?.equals($0.value) == true } }

    /// Fails unless a new object with these attributes is what `template` asks for. The caller judges `exceptions`.
    ///
    /// Any `CKA_PRIVATE` is met: every object is hidden from all but its owner, and none needs a login. So is
    /// any `CKA_MODIFIABLE`, since nothing of a key can change but its names.
    func meet(_ template: Template, except exceptions: [CK_ATTRIBUTE_TYPE]) throws {
        try requireSame(template, except: exceptions + [CKA_PRIVATE, CKA_MODIFIABLE], else: CKR_TEMPLATE_INCONSISTENT)
    }

    func requireSame(_ template: Template, except exceptions: [CK_ATTRIBUTE_TYPE], else code: CK_RV) throws {
        for item in template.items where !exceptions.contains(item.type) {
            let value = try required(values[item.type], else: CKR_ATTRIBUTE_TYPE_INVALID)
            try require(value.equals(item.value), else: code)
        }
    }

    /// A session's object after `C_SetAttributeValue` or `C_CopyObject`. Names can change, and what a data object holds.
    func changed(by template: Template) throws -> Attributes {
        let open = [CKA_LABEL] + (isOf(CKO_DATA) ? [CKA_APPLICATION, CKA_OBJECT_ID, CKA_VALUE] : [CKA_ID])
        try requireSame(template, except: isSet(CKA_MODIFIABLE) ? open : [], else: CKR_ATTRIBUTE_READ_ONLY)
        var changed = self
        for item in template.items where open.contains(item.type) {
            changed[item.type] = .secret(SecretBytes(copying: item.value))
        }
        return changed
    }

    /// `C_GetAttributeValue`, which answers every request that it can before it reports one that it cannot.
    func answer(_ requests: UnsafeMutableBufferPointer<CK_ATTRIBUTE>) throws {
        var failure: (any Error)?
        for index in requests.indices {
            do {
                requests[index].ulValueLen = try answer(requests[index])
            } catch {
                requests[index].ulValueLen = HostMemory.unavailable
                failure = failure ?? error
            }
        }
        if let failure: any Error { throw failure }
    }

    private func answer(_ request: CK_ATTRIBUTE) throws -> CK_ULONG {
        let value = try required(values[request.type], else: CKR_ATTRIBUTE_TYPE_INVALID)
        let content = try required(value.content, else: CKR_ATTRIBUTE_SENSITIVE)
        if let start = request.pValue {
            try require(request.ulValueLen >= content.count, else: CKR_BUFFER_TOO_SMALL)
            content.withBytes { UnsafeMutableRawBufferPointer(start: start, count: $0.count).copyMemory(from: $0) }
        }
        return CK_ULONG(content.count)
    }
}
