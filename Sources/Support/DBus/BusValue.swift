import KeystorePOSIX

/// A D-Bus value, as far as logind, polkit, fprintd and notifications need them.
/// Each accessor gives nil for any other type.
package enum BusValue {
    case bool(Bool)
    case byte(UInt8)
    case int32(Int32)
    case uint32(UInt32)
    case uint64(UInt64)
    /// An object path is read as one too.
    case string(String)
    case descriptor(Descriptor)
    /// A structure, or a message's arguments. An array is read as one too.
    case list([BusValue])
    /// `a{sv}`. Any dictionary with string keys is read as one, with its variants unwrapped.
    case dictionary([String: BusValue])
    /// `a{ss}`, for sending.
    case strings([String: String])
    /// `as`, for sending.
    case stringArray([String])

    package var bool: Bool? { if case .bool(let value) = self { value } else { nil } }
    package var uint32: UInt32? { if case .uint32(let value) = self { value } else { nil } }
    package var string: String? { if case .string(let value) = self { value } else { nil } }
    package var descriptor: Descriptor? { if case .descriptor(let value) = self { value } else { nil } }
    package var list: [BusValue]? { if case .list(let values) = self { values } else { nil } }

    package subscript(index: Int) -> BusValue? { list.flatMap { $0.indices.contains(index) ? $0[index] : nil } }

    package subscript(key: String) -> BusValue? {
        if case .dictionary(let entries) = self { entries[key] } else { nil }
    }

    /// The type that it is sent as.
    var signature: String {
        switch self {
        case .bool: "b"
        case .byte: "y"
        case .int32: "i"
        case .uint32: "u"
        case .uint64: "t"
        case .string: "s"
        case .descriptor: "h"
        case .list(let values): "(\(values.map(\.signature).joined()))"
        case .dictionary: "a{sv}"
        case .strings: "a{ss}"
        case .stringArray: "as"
        }
    }
}
