import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// Why a statement is not believed.
package struct Rejection: Error, Equatable, CustomStringConvertible {
    package let description: String

    package init(_ description: String) { self.description = description }
}

/// A compact JWS (RFC 7515) with ES256. Its `typ` keeps one kind of statement from passing for another.
enum Statement {
    private static let sizeLimit: Int = 8192

    static func sign(_ claims: JSON, as type: String, with key: PrivateKey) throws -> String {
        let text = try compact(claims, header: JSON(["alg": "ES256", "typ": type]), with: key)
        return String(decoding: text.disclosed, as: UTF8.self)
    }

    /// Secret, because it may be a bearer token.
    static func compact(_ claims: JSON, header: JSON, with key: PrivateKey) throws -> SecretBytes {
        let dot = [UInt8(ascii: ".")]
        let signed = SecretBytes(
            joining: Base64URL.encode(header.serialized()), dot, Base64URL.encode(claims.serialized()))
        let (r, s) = try ECDSASignature.numbers(of: key.sign(digest: HashFunction.sha256.hash(signed)), size: 32)
        return SecretBytes(joining: signed, dot, Base64URL.encode(r + s))
    }

    /// The claims. Nothing is parsed before the signature is known to be the issuer's.
    static func verify(_ text: String, as type: String, from issuer: PublicKey) throws(Rejection) -> JSON {
        guard text.utf8.count <= sizeLimit else { throw Rejection("it is longer than \(sizeLimit) bytes") }
        let parts = Array(text.utf8).split(
            separator: UInt8(ascii: "."), omittingEmptySubsequences: false)
        let decoded = parts.count == 3 ? parts.compactMap { Base64URL.decode(Array($0)) } : []
        guard decoded.count == 3 else { throw Rejection("it is not a compact JWS") }
        let numbers = decoded[2].disclosed
        guard numbers.count == 64,
            let der = try? ECDSASignature.der(r: Array(numbers[..<32]), s: Array(numbers[32...])),
            let digest = try? HashFunction.sha256.hash(Array(parts[0]) + [UInt8(ascii: ".")] + parts[1]),
            (try? issuer.isValid(signature: der, forDigest: digest)) == true
        else { throw Rejection("it does not have the issuer's ES256 signature") }
        guard let header = try? JSON(parsing: decoded[0], maxValues: 64), header.has("alg", "ES256"),
            header.has("typ", type), header["crit"] == nil
        else { throw Rejection("its header must have alg ES256 and typ \(type), and no crit") }
        guard let claims = try? JSON(parsing: decoded[1], maxValues: 1024) else {
            throw Rejection("its claims are not JSON")
        }
        return claims
    }
}

extension JSON {
    /// Whether the member is a string of exactly these bytes.
    func has(_ name: String, _ text: String) -> Bool {
        self.text(name)?.isIdentical(to: text) == true
    }
}
