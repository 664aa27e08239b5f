import CPKCS11
import Glibc

/// Java's provider has no Ed25519. Its key store lists such a key all the same, and then its TLS code gives up on the
/// whole token when it cannot open that one.
enum Java {
    /// Whether this is the search by which a Java program's key store finds its entries.
    static func isListingKeys(by template: Template) -> Bool {
        template.items.map(\.type) == [CKA_TOKEN, CKA_CLASS] && (try? template.number(CKA_CLASS)) == CKO_PRIVATE_KEY
            && dlsym(nil, "JNI_CreateJavaVM") != nil
    }
}
