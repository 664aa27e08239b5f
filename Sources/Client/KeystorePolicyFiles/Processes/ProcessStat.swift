/// The parts of `/proc/PID/stat` that identification and prompts need.
package struct ProcessStat: Equatable {
    /// The kernel's PF_EXITING, which a zombie keeps.
    private static let exitingFlag: UInt64 = 0x4

    /// Whatever the process chose to be called.
    package let name: String
    package let parent: Int32
    package let group: Int32
    package let session: Int32
    package let isExiting: Bool
    package let startTime: UInt64

    package init?(_ bytes: [UInt8]) {
        // The name may hold blanks and brackets of its own.
        guard let open = bytes.firstIndex(of: UInt8(ascii: "(")),
            let close = bytes.lastIndex(of: UInt8(ascii: ")")), open < close
        else { return nil }
        let fields = String(decoding: bytes[(close + 1)...], as: UTF8.self).split(separator: " ")
        // proc(5) counts from 1, and these start at its third.
        guard fields.count > 19, let flags = UInt64(fields[6]), let start = UInt64(fields[19]),
            let parent = Int32(fields[1]), let group = Int32(fields[2]), let session = Int32(fields[3])
        else { return nil }
        self.parent = parent
        self.group = group
        self.session = session
        name = String(decoding: bytes[(open + 1)..<close], as: UTF8.self)
        isExiting = flags & Self.exitingFlag != 0
        startTime = start
    }
}
