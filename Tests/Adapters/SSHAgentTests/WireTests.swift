import KeystoreCryptography
import SSHWire
import Testing

@testable import SSHAgent

@Suite struct WireTests {
    @Test(arguments: [256, 384])
    func aShortNumberLosesItsZerosAndAHighOneGainsOne(bits: Int) throws {
        let size = bits / 8
        let key = PublicHalf(.ec(bits: bits, point: [4] + Array(repeating: 1, count: 2 * size)))
        let scheme = try SignatureScheme(for: key, flags: 0, data: [])
        let numbers: [[UInt8]] = [
            [1], Array(repeating: 0x7F, count: size - 1), [0] + Array(repeating: 0x80, count: size - 1),
            Array(repeating: 0x7F, count: size), [0] + Array(repeating: 0x80, count: size),
        ]
        for r in numbers {
            for s in numbers {
                let body = [2, UInt8(r.count)] + r + [2, UInt8(s.count)] + s
                var expected = [0, 0, 0, 19] + Array("ecdsa-sha2-nistp\(bits)".utf8)
                expected += [0, 0, 0, UInt8(8 + r.count + s.count)]
                for number in [r, s] { expected += [0, 0, 0, UInt8(number.count)] + number }
                #expect(try scheme.encode([0x30, UInt8(body.count)] + body) == expected)
            }
        }
    }

    @Test func onlyAWholeRequestIsRead() {
        let sign: [UInt8] = [13, 0, 0, 0, 1, 7, 0, 0, 0, 2, 8, 9, 0, 0, 0, 4]
        #expect(AgentRequest(parsing: sign) == .sign(key: [7], data: [8, 9], flags: 4))
        #expect(AgentRequest(parsing: sign + [0]) == .malformed)
        for count in 0..<sign.count { #expect(AgentRequest(parsing: sign.prefix(count)) == .malformed) }
        #expect(AgentRequest(parsing: [13, 0xFF, 0xFF, 0xFF, 0xFF] as [UInt8]) == .malformed)
    }

    @Test func aListIsCutToWhatSSHTakes() {
        let large = Offer(blob: Array(repeating: 0, count: 6000), comment: [])
        let fitting = Offer.fitting(Array(repeating: large, count: 50))
        #expect(fitting.count == 43)
        #expect(AgentReply.identities(fitting).message.count <= AgentLimits.message)
        #expect(Offer.fitting(Array(repeating: Offer(blob: [], comment: []), count: 3000)).count == 2048)
    }

    @Test func theLongestListFitsAReply() throws {
        let key = PublicHalf(.rsa(modulus: Array(repeating: 0xFF, count: 384), exponent: [255, 0, 0, 1]))
        // Escaping makes four bytes of each byte of an alias at most.
        #expect(5 + AgentLimits.keys * (8 + key.sshBlob.count + 4 * 128) <= AgentLimits.message)
    }
}
