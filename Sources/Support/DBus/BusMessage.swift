internal import CSystemd
import Glibc
import KeystorePOSIX
import SecretMemory

/// One message of sd-bus. Only `BusSocket` makes them, and they stay on its thread.
final class BusMessage {
    enum Kind { case call, reply, error, signal, other }

    /// Each takes far more memory here than in a message.
    private static let mostValues: Int = 1_000_000

    let handle: OpaquePointer
    private var valuesRead: Int = 0

    init(owning handle: OpaquePointer) { self.handle = handle }

    deinit { sd_bus_message_unref(handle) }

    var kind: Kind {
        var type: UInt8 = 0
        guard sd_bus_message_get_type(handle, &type) >= 0 else { return .other }
        return switch Int(type) {
        case Int(SD_BUS_MESSAGE_METHOD_CALL): .call
        case Int(SD_BUS_MESSAGE_METHOD_RETURN): .reply
        case Int(SD_BUS_MESSAGE_METHOD_ERROR): .error
        case Int(SD_BUS_MESSAGE_SIGNAL): .signal
        default: .other
        }
    }

    /// The bus fills this in, so it is the one header that a sender cannot choose.
    var sender: String { Self.text(sd_bus_message_get_sender(handle)) }
    var path: String { Self.text(sd_bus_message_get_path(handle)) }
    var interface: String { Self.text(sd_bus_message_get_interface(handle)) }
    var member: String { Self.text(sd_bus_message_get_member(handle)) }
    var signature: String { Self.text(sd_bus_message_get_signature(handle, 1)) }

    var error: BusError? {
        sd_bus_message_get_error(handle).map {
            .failed(name: Self.text($0.pointee.name), message: Self.text($0.pointee.message))
        }
    }

    func answers(_ serial: UInt64) -> Bool {
        var answered: UInt64 = 0
        return sd_bus_message_get_reply_cookie(handle, &answered) >= 0 && answered == serial
    }

    private static func text(_ pointer: UnsafePointer<CChar>?) -> String { pointer.map { String(cString: $0) } ?? "" }

    private static func code(_ type: Unicode.Scalar) -> CChar { CChar(truncatingIfNeeded: type.value) }

    // MARK: Writing

    func append(_ value: BusValue) throws(BusError) {
        switch value {
        case .bool(let flag): try append("b", number: Int32(flag ? 1 : 0))
        case .byte(let number): try append("y", number: number)
        case .int32(let number): try append("i", number: number)
        case .uint32(let number): try append("u", number: number)
        case .uint64(let number): try append("t", number: number)
        case .descriptor(let descriptor): try append("h", number: descriptor.number)
        case .string(let text): try wrote(sd_bus_message_append_basic(handle, Self.code("s"), text.fitForBus))
        case .path(let text): try wrote(sd_bus_message_append_basic(handle, Self.code("o"), text))
        case .bytes(let bytes):
            try wrote(bytes.withBytes { sd_bus_message_append_array(handle, Self.code("y"), $0.baseAddress, $0.count) })
        case .list(let values): try append("r", holding: values)
        case .variant(let value): try append("v", holding: [value])
        case .entry(let key, let value): try append("e", holding: [key, value])
        case .array(let element, let values): try append("a", of: element, holding: values)
        case .dictionary(let entries):
            try append(.array(of: "{sv}", entries.map { .entry(.string($0.key), .variant($0.value)) }))
        case .strings(let pairs):
            try append(.array(of: "{ss}", pairs.map { .entry(.string($0.name), .string($0.value)) }))
        }
    }

    private func append(_ type: Unicode.Scalar, of contents: String? = nil, holding values: [BusValue]) throws(BusError)
    {
        try wrote(sd_bus_message_open_container(handle, Self.code(type), contents ?? values.map(\.signature).joined()))
        for value in values { try append(value) }
        try wrote(sd_bus_message_close_container(handle))
    }

    private func append(_ type: Unicode.Scalar, number: some FixedWidthInteger) throws(BusError) {
        try wrote(withUnsafeBytes(of: number) { sd_bus_message_append_basic(handle, Self.code(type), $0.baseAddress) })
    }

    private func wrote(_ result: Int32) throws(BusError) { try busCall("write a D-Bus message", result) }

    // MARK: Reading

    /// Reads the arguments, once. A value of a type that `BusValue` lacks becomes an empty list.
    func arguments() throws(BusError) -> BusValue { .list(try readRest()) }

    /// The recursion is as deep as the message's nesting, which D-Bus limits to 64.
    private func readRest() throws(BusError) -> [BusValue] {
        var values: [BusValue] = []
        var type: CChar = 0
        var contents: UnsafePointer<CChar>?
        while try read(sd_bus_message_peek_type(handle, &type, &contents)) > 0 {
            valuesRead += 1
            guard valuesRead <= Self.mostValues else {
                throw .broken(SystemError("read a D-Bus message of over \(Self.mostValues) values", code: EMSGSIZE))
            }
            values.append(try readValue(Unicode.Scalar(UInt8(truncatingIfNeeded: type)), of: Self.text(contents)))
        }
        return values
    }

    private func readValue(_ type: Unicode.Scalar, of contents: String) throws(BusError) -> BusValue {
        switch type {
        case "b": return .bool(try readBasic(type, Int32(0)) != 0)
        case "i": return .int32(try readBasic(type, 0))
        case "u": return .uint32(try readBasic(type, 0))
        case "t": return .uint64(try readBasic(type, 0))
        case "s", "o": return .string(Self.text(try readBasic(type, UnsafePointer<CChar>?.none)))
        case "h":
            // The message closes its own copy.
            let number = fcntl(try readBasic(type, Int32(-1)), F_DUPFD_CLOEXEC, 3)
            guard number >= 0 else { throw .broken(SystemError("keep a descriptor from D-Bus")) }
            return .descriptor(Descriptor(owning: number, name: "a descriptor from D-Bus"))
        case "a" where contents == "y":
            var start: UnsafeRawPointer?
            var count = 0
            try read(sd_bus_message_read_array(handle, Self.code("y"), &start, &count))
            return .bytes(SecretBytes(joining: UnsafeRawBufferPointer(start: start, count: count)))
        case "a", "r", "e", "v":
            try read(sd_bus_message_enter_container(handle, Self.code(type), contents))
            let values = try readRest()
            try read(sd_bus_message_exit_container(handle))
            if type == "v", let value = values.first { return value }
            guard type == "a", contents.hasPrefix("{s") else { return .list(values) }
            if contents == "{ss}" { return .strings(values.map { ($0[0]?.string ?? "", $0[1]?.string ?? "") }) }
            return .dictionary(
                values.reduce(into: [:]) { entries, entry in
                    if let key = entry[0]?.string { entries[key] = entry[1] }
                })
        default:
            try read(sd_bus_message_skip(handle, String(type)))
            return .list([])
        }
    }

    private func readBasic<Value: BitwiseCopyable>(_ type: Unicode.Scalar, _ blank: Value) throws(BusError) -> Value {
        var value = blank
        try read(withUnsafeMutablePointer(to: &value) { sd_bus_message_read_basic(handle, Self.code(type), $0) })
        return value
    }

    @discardableResult
    private func read(_ result: Int32) throws(BusError) -> Int32 { try busCall("read a D-Bus message", result) }
}

extension String {
    /// With U+FFFD in place of what a message cannot hold: NUL, and for sd-bus the noncharacters.
    var fitForBus: String {
        guard utf8.contains(where: { $0 == 0 || $0 >= 0xEF }) else { return self }
        let scalars = unicodeScalars.map { $0 == "\0" || $0.properties.isNoncharacterCodePoint ? "\u{FFFD}" : $0 }
        return String(UnicodeScalarView(scalars))
    }
}
