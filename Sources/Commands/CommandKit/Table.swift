import KeystorePOSIX

/// Text in aligned columns. Cells are escaped, so they may hold anyone's words.
package struct Table {
    private var widths: [Int] = []

    package static func text(_ rows: [[String]]) -> String {
        var table = Table()
        return table.lines(rows)
    }

    /// The next rows. They line up with earlier ones, unless a cell is wider than any before it.
    mutating func lines(_ rows: [[String]]) -> String {
        let cells = rows.map { $0.map(\.printable) }
        for row in cells {
            widths += repeatElement(0, count: max(row.count - widths.count, 0))
            for column in row.indices.dropLast() { widths[column] = max(widths[column], Self.width(of: row[column])) }
        }
        var text = ""
        for row in cells {
            for (cell, room) in zip(row.dropLast(), widths) {
                text += cell + String(repeating: " ", count: room - Self.width(of: cell) + 2)
            }
            text += (row.last ?? "") + "\n"
        }
        return text
    }

    /// The main East Asian blocks, whose characters fill two cells of a terminal.
    private static let wide: [ClosedRange<UInt32>] = [
        0x1100...0x115F, 0x2E80...0xA4CF, 0xAC00...0xD7A3, 0xF900...0xFAFF, 0xFE30...0xFE6F, 0xFF01...0xFF60,
        0x20000...0x3FFFD,
    ]

    private static func width(of text: String) -> Int {
        if text.utf8.count == text.unicodeScalars.count { return text.utf8.count }
        return text.compactMap(\.unicodeScalars.first).reduce(0) { total, scalar in
            total + (scalar.properties.isEmojiPresentation || wide.contains { $0.contains(scalar.value) } ? 2 : 1)
        }
    }
}
