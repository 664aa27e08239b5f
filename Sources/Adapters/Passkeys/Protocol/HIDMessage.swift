import KeystoreAPI
import KeystorePOSIX

/// A message of CTAPHID, which travels as one first report and up to 128 numbered ones.
struct HIDMessage: Equatable {
    enum Command: UInt8 {
        case ping = 0x81
        case initialize = 0x86
        case cbor = 0x90
        case cancel = 0x91
        case keepAlive = 0xBB
        case error = 0xBF
    }

    static let firstRoom: Int = UHIDRelay.reportSize - 7
    static let laterRoom: Int = UHIDRelay.reportSize - 5
    static let maxSize: Int = firstRoom + 128 * laterRoom

    let channel: UInt32
    let command: Command
    /// At most `maxSize` bytes.
    var payload: [UInt8]

    var reports: [[UInt8]] {
        let first = [command.rawValue] + UInt16(clamping: payload.count).bigEndianBytes + payload.prefix(Self.firstRoom)
        let later = zip(0..<UInt8(128), stride(from: Self.firstRoom, to: payload.count, by: Self.laterRoom)).map {
            [$0] + payload[$1...].prefix(Self.laterRoom)
        }
        return ([first] + later).map {
            channel.bigEndianBytes + $0 + repeatElement(0, count: Self.laterRoom + 1 - $0.count)
        }
    }
}

/// One report from a client.
struct HIDReport {
    enum Part {
        /// The command is nil if it is not one that is known here.
        case first(HIDMessage.Command?, size: Int)
        case later(number: Int)
    }

    let channel: UInt32
    let part: Part
    /// With the padding.
    let data: ArraySlice<UInt8>

    init?(_ bytes: [UInt8]) {
        guard bytes.count == UHIDRelay.reportSize else { return nil }
        channel = bytes.prefix(4).reduce(0) { $0 << 8 | UInt32($1) }
        if bytes[4] < 0x80 {
            part = .later(number: Int(bytes[4]))
            data = bytes.suffix(HIDMessage.laterRoom)
        } else {
            part = .first(HIDMessage.Command(rawValue: bytes[4]), size: Int(bytes[5]) << 8 | Int(bytes[6]))
            data = bytes.suffix(HIDMessage.firstRoom)
        }
    }
}
