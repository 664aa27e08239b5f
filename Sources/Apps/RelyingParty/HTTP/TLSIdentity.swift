import KeystoreAttestation
import KeystorePEM
import KeystorePOSIX
import SecretMemory

/// A listener's chain and key, as C strings of PEM in the one layout that GnuTLS is sure to read whole.
struct TLSIdentity {
    let chain: SecretBytes
    let key: SecretBytes

    init(_ files: Site.TLS) throws {
        let end: [UInt8] = [0]
        do {
            let ders = try PEM.blocks("CERTIFICATE", in: Files.read(files.certificateFile, limit: 1 << 20))
            chain = SecretBytes(joining: ders.flatMap { PEM.text("CERTIFICATE", $0).utf8 }, end)
        } catch let refusal as Refusal {
            throw SetupError("\(files.certificateFile): \(refusal)", nextStep: "Give the chain in PEM, leaf first.")
        }
        let labels = ["PRIVATE KEY", "EC PRIVATE KEY", "RSA PRIVATE KEY"]
        guard let text = PEM.normalized(labels, in: try SecretFile.read(files.keyFile)) else {
            throw SetupError(
                "\(files.keyFile) holds no private key in PEM, or one that is encrypted or damaged",
                nextStep: "Write it out with 'openssl pkey'.")
        }
        key = SecretBytes(joining: text, end)
    }
}
