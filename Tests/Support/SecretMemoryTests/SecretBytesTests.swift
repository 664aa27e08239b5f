import SecretMemory
import TestSupport
import Testing

struct SecretBytesTests {
    @Test func showsOnlyItsLength() {
        let secret = SecretBytes(copying: "hunter2".utf8)
        var output = ""
        print(secret, to: &output)
        debugPrint([secret], to: &output)
        dump(secret, to: &output)
        output += "\(secret)"
        #expect(output == "<7 secret bytes>\n[<7 secret bytes>]\n- <7 secret bytes>\n<7 secret bytes>")
    }

    /// A released block of this size stays mapped. Another test may take it, so the check is for the mark, not zeros.
    @Test func isWipedWhenItsLastSliceGoes() throws {
        let mark = [UInt8](repeating: 0xA5, count: 3000)
        var slice: SecretBytes? = SecretBytes(copying: mark).slice(0..<1)
        let start = try #require(slice?.withUnsafeBytes { $0.baseAddress })
        let memory = UnsafeRawBufferPointer(start: start, count: mark.count)
        #expect(withExtendedLifetime(slice) { Array(memory) } == mark)
        slice = nil
        #expect(memory.count { $0 == 0xA5 } < 100)
    }

    @Test func aGrowingBufferKeepsItsBytes() {
        var random = SeededGenerator(seed: 6)
        var buffer = SecretBuffer(capacity: 0)
        let parts = (0..<200).map { random.bytes($0) }
        for part in parts { buffer.append(part) }
        let bytes = buffer.finish().disclosed
        #expect(bytes == Array(parts.joined()))
    }

    @Test func comparesContentAndLength() {
        let secret = SecretBytes(copying: [1, 2, 3])
        #expect(secret.slice(1..<9) == SecretBytes(copying: [2, 3]))
        #expect(secret != SecretBytes(copying: [1, 2, 4]))
        #expect(secret != secret.slice(0..<2))
    }
}
