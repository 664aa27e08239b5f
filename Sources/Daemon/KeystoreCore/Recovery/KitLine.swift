import KeystoreAPI
import KeystoreCryptography
import KeystoreText
import SecretMemory

/// A line of a kit, after its head. Damage to one leaves the others as they are. docs/formats.md has the format.
enum KitLine {
    case copy(RecordCopy)
    /// A secret's facts and earlier value, where one line could not hold both values.
    case earlier(RecordCopy)
    case end(tag: [UInt8])

    static func lines(for copy: RecordCopy) -> [KitLine] {
        guard copy.value.count + copy.previous.count > Limits.secretValue, !copy.previous.isEmpty else {
            return [.copy(copy)]
        }
        return [
            .copy(RecordCopy(facts: copy.facts, value: copy.value)),
            .earlier(RecordCopy(facts: copy.facts, previous: copy.previous)),
        ]
    }

    /// Any text is a line. A part that is no base64 reads as one that is not authentic.
    init(_ text: String) {
        let words = Array(text.utf8).split(separator: UInt8(ascii: " "), maxSplits: 3)
        func part(_ index: Int) -> [UInt8] {
            index < words.count ? Base64.decode(Array(words[index]))?.disclosed ?? [0] : []
        }
        let word = words.first ?? []
        self =
            if word.elementsEqual("end".utf8) {
                .end(tag: part(1))
            } else if word.elementsEqual("earlier".utf8) {
                .earlier(RecordCopy(facts: part(1), previous: part(2)))
            } else {
                .copy(RecordCopy(facts: part(1), value: part(2), previous: part(3)))
            }
    }

    var text: String {
        let (word, parts) =
            switch self {
            case .copy(let copy): ("copy", [copy.facts, copy.value, copy.previous])
            case .earlier(let copy): ("earlier", [copy.facts, copy.previous])
            case .end(let tag): ("end", [tag])
            }
        return ([word] + parts.filter { !$0.isEmpty }.map(Base64.string)).joined(separator: " ")
    }
}

/// Stands for a kit's lines so far, so that its last line can vouch for all of them.
struct KitDigest {
    static let size: Int = 32

    private(set) var bytes: [UInt8]

    mutating func add(_ line: String) throws { bytes = try HashFunction.sha256.hash(bytes + line.utf8) }
}
