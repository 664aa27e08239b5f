import KeystoreCryptography
import Testing

struct ECDSASignerTests {
    @Test func reusedContextsNeverRepeatANonce() async throws {
        let signer = ECDSASigner(try PrivateKey(generatingOn: .p256))
        let digest = [UInt8](repeating: 7, count: 32)
        let signatures = try await withThrowingTaskGroup(of: [[UInt8]].self) { group in
            for _ in 0..<16 { group.addTask { try (0..<32).map { _ in try signer.sign(digest: digest) } } }
            return try await group.reduce(into: []) { $0 += $1 }
        }
        #expect(try Set(signatures.map { try ECDSASignature.numbers(of: $0, size: 32).r }).count == 512)
        #expect(try signatures.allSatisfy { try signer.key.publicKey.isValid(signature: $0, forDigest: digest) })
    }
}
