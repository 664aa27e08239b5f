import Glibc
import KeystorePOSIX

extension SecretBytes {
    /// Reads to the end of the input. More than `limit` bytes is the error `EFBIG`.
    package init(readingToEndOf input: Descriptor, limit: Int) throws(SystemError) {
        var buffer = SecretBuffer()
        while true {
            let step = min(max(buffer.count, 256), limit + 1 - buffer.count)
            if try buffer.append(atMost: step, input.read(into:)) == 0 { break }
            guard buffer.count <= limit else { throw SystemError(reading: input.name, pastLimit: limit) }
        }
        self = buffer.finish()
    }

    /// Without the one line ending that `echo` or an editor leaves.
    package var withoutLineEnding: SecretBytes {
        withBytes { bytes in
            var text = bytes[...]
            if text.last == UInt8(ascii: "\n") { text = text.dropLast() }
            if text.last == UInt8(ascii: "\r") { text = text.dropLast() }
            return slice(text.startIndex..<text.endIndex)
        }
    }

    /// Without the last line's ending and any blank lines after it. Blanks on that line itself stay.
    package var withoutTrailingLines: SecretBytes {
        withBytes { bytes in
            let start = bytes.lastIndex { ![0x09, 0x0A, 0x0D, 0x20].contains($0) } ?? 0
            return slice(0..<(bytes[start...].firstIndex { $0 == 0x0A || $0 == 0x0D } ?? count))
        }
    }

    package var withoutSurroundingBlanks: SecretBytes {
        withBytes { bytes in
            let isText: (UInt8) -> Bool = { $0 != 0x20 && !(0x09...0x0D).contains($0) }
            guard let first = bytes.firstIndex(where: isText), let last = bytes.lastIndex(where: isText) else {
                return slice(0..<0)
            }
            return slice(first..<last + 1)
        }
    }
}
