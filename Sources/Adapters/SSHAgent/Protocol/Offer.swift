import SSHWire

/// One line of `ssh-add -L`: a key or a certificate.
struct Offer: Equatable, Sendable {
    /// The type of the message that lists them.
    static let answer: UInt8 = 12

    let blob: [UInt8]
    let comment: [UInt8]

    var encoded: [UInt8] { SSHWriter.string(blob) + SSHWriter.string(comment) }

    /// Reads another agent's answer.
    static func all(in message: some RandomAccessCollection<UInt8>) throws(MalformedSSH) -> [Offer] {
        var reader = SSHReader(message)
        guard try reader.byte() == answer else { throw MalformedSSH() }
        var offers: [Offer] = []
        for _ in 0..<(try reader.uint32()) {
            offers.append(try Offer(blob: Array(reader.string()), comment: Array(reader.string())))
        }
        return offers
    }

    /// As many of the first as `ssh` takes in one answer.
    static func fitting(_ offers: [Offer]) -> [Offer] {
        var room = AgentLimits.message - 5
        return offers.prefix(AgentLimits.offers).filter { offer in
            room -= 8 + offer.blob.count + offer.comment.count
            return room >= 0
        }
    }
}
