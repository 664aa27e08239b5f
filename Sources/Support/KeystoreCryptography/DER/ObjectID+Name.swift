internal import CKeystoreOpenSSL
import KeystorePOSIX

extension ObjectID {
    /// OpenSSL's name for it, or else its numbers.
    var name: String {
        defer { ERR_clear_error() }
        let object = DER.identifier(self).parsed { d2i_ASN1_OBJECT(nil, $0, $1) }
        defer { ASN1_OBJECT_free(object) }
        var text = [CChar](repeating: 0, count: 80)
        OBJ_obj2txt(&text, Int32(text.count), object, 0)
        return String(decoding: text.prefix { $0 != 0 }.map(UInt8.init(bitPattern:)), as: UTF8.self)
    }
}
