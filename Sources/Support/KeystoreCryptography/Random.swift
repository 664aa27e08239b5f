internal import CKeystoreOpenSSL
import SecretMemory

package enum Random {
    package static func bytes(_ count: Int) throws(CryptographyError) -> [UInt8] {
        var bytes = [UInt8](repeating: 0, count: count)
        try check(RAND_bytes_ex(nil, &bytes, count, 0))
        return bytes
    }

    package static func secret(_ count: Int) throws(CryptographyError) -> SecretBytes {
        try SecretBytes(count: count) { bytes throws(CryptographyError) in
            try check(RAND_priv_bytes_ex(nil, bytes.start, count, 0))
        }
    }
}
