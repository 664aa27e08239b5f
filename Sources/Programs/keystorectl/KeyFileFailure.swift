import CommandKit
import KeyFiles
import KeystoreCryptography
import X509

extension Failure {
    static func wrongInput(_ cause: String, _ nextStep: String) -> Failure {
        Failure("WrongInput", cause: cause, nextStep: nextStep)
    }

    fileprivate static func damagedKey(_ cause: String) -> Failure {
        Failure("DamagedInput", cause: cause, nextStep: "Use another copy of the file.")
    }
}

extension KeyFileError {
    func failure(in file: String) -> Failure {
        switch self {
        case .noPrivateKey(.publicKey):
            .wrongInput("\(file) holds a public key", "Give the private key's file; for SSH, the one without .pub.")
        case .noPrivateKey(.certificate):
            .wrongInput(
                "\(file) holds a certificate, and no private key",
                "Import the key's file, then give this one to 'keystorectl certificate set'.")
        case .noPrivateKey(.request):
            .wrongInput("\(file) holds a certificate request, and no private key", "Give the private key's file.")
        case .noPrivateKey(.pkcs12):
            .wrongInput(
                "\(file) is a PKCS#12 bundle",
                "Unpack it through a pipe: openssl pkcs12 -in FILE -noenc | keystorectl import ALIAS -")
        case .noPrivateKey(.putty):
            .wrongInput("\(file) is in PuTTY's format", "Convert it: puttygen FILE -O private-openssh -o NEW")
        case .noPrivateKey(.unknown):
            .wrongInput("\(file) holds no private key", "Give a PEM, DER or OpenSSH file.")
        case .severalKeys: .wrongInput("\(file) holds several private keys", "Put each in a file of its own.")
        case .securityKey:
            .wrongInput(
                "\(file) refers to a key in a FIDO security key, which never gives it out",
                "Make a new key with 'keystorectl create'.")
        case .unsound: .damagedKey("the key in \(file) is damaged: its numbers do not belong together")
        case .missingBotan:
            Failure(
                cause: "\(file) is an encrypted OpenSSH key, and opening it takes Botan, which cannot be loaded",
                nextStep: "Install the library of Botan 2 or 3. On Debian 12 its package is libbotan-2-19.")
        }
    }
}

extension KeyDecodingError {
    func failure(in file: String) -> Failure {
        switch self {
        case .malformed: .damagedKey("the key in \(file) is damaged or cut short")
        case .wrongPassphrase:
            Failure(
                "WrongPassphrase", cause: "the passphrase does not open \(file)",
                nextStep: "Try again. If it is the right one, the file is damaged.", status: .refused)
        case .unsupportedEncryption:
            .wrongInput(
                "\(file) is encrypted with an obsolete or unknown cipher",
                "Encrypt it anew: ssh-keygen -p, or openssl pkey -provider legacy -provider default -aes256.")
        case .unsupportedKey(let kind):
            .wrongInput(
                "the key in \(file) is \(kind), which is not supported",
                "Use one of: " + PublicHalf.Kind.allCases.map(\.rawValue).joined(separator: ", ") + ".")
        }
    }
}

extension CertificateFile.Fault {
    func failure(in file: String, for alias: String) -> Failure {
        let advice = "Give what the CA issued, as PEM or DER. 'openssl pkcs7 -print_certs' unpacks a .p7b file."
        return switch self {
        case .noCertificate: .wrongInput("\(file) holds no certificate", advice)
        case .onlyRequest: .wrongInput("\(file) holds a request, not a certificate", advice)
        case .damaged(let item):
            Failure(
                "DamagedInput", cause: "item \(item) in \(file) is damaged, or is not a certificate",
                nextStep: "Get the file from the CA again.")
        case .noneForKey:
            .wrongInput(
                "no certificate in \(file) is for the key '\(alias)'",
                "Check the alias, or ask for one with 'keystorectl csr'.")
        case .severalForKey(let count):
            .wrongInput("\(file) holds \(count) certificates for the key '\(alias)'", "Keep the one that you mean.")
        case .notInChain(let title, let last, let issuer):
            .wrongInput(
                "'\(title)' in \(file) is not in the chain, which breaks off at '\(last)'",
                "Take it out, or add the certificate of '\(issuer)'.")
        }
    }
}
