internal import CArgon2
import POSIX
import SecretMemory

/// Argon2id (RFC 9106), with its costs.
package struct Argon2id: Sendable, Equatable {
    /// The RFC's second recommendation, for machines that cannot spare 2 GiB.
    package static let standard: Argon2id = Argon2id(memoryKiB: 64 * 1024, passes: 3, lanes: 4)

    package let memoryKiB: UInt32
    package let passes: UInt32
    package let lanes: UInt32

    package init(memoryKiB: UInt32, passes: UInt32, lanes: UInt32) {
        (self.memoryKiB, self.passes, self.lanes) = (memoryKiB, passes, lanes)
    }

    /// 32 bytes. The library wipes its working memory.
    package func derive(from password: SecretBytes, salt: [UInt8]) throws(CryptographyError) -> SecretBytes {
        try SecretBytes(count: 32) { output throws(CryptographyError) in
            let code: Int32 = password.withBytes {
                argon2id_hash_raw(
                    passes, memoryKiB, lanes, $0.start, $0.count, salt, salt.count, output.start, output.count)
            }
            guard code == ARGON2_OK.rawValue else {
                throw .library("Argon2: \(String(cString: argon2_error_message(code)))")
            }
        }
    }
}
