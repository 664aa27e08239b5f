import CPKCS11

@c(C_CreateObject)
public func createObject(
    _ handle: CK_SESSION_HANDLE, _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG, _ result: NumberPointer?
) -> CK_RV {
    inSession(handle) { library, session in
        let result = try required(result)
        let template = try Template(template, count)
        try session.requireWritable()
        result.pointee = try library.renewal.create(template)
    }
}

@c(C_DestroyObject)
public func destroyObject(_ handle: CK_SESSION_HANDLE, _ object: CK_OBJECT_HANDLE) -> CK_RV {
    inSession(handle) { library, session in
        if library.holder(ofSecret: object)?.secrets.removeValue(forKey: object) != nil { return }
        try session.requireWritable()
        try library.renewal.destroy(object)
    }
}

@c(C_GetObjectSize)
public func getObjectSize(_ handle: CK_SESSION_HANDLE, _ object: CK_OBJECT_HANDLE, _ size: NumberPointer?) -> CK_RV {
    inSession(handle) { library, _ in
        _ = try library.attributes(of: object)
        try required(size).pointee = HostMemory.unavailable
    }
}

@c(C_GetAttributeValue)
public func getAttributeValue(
    _ handle: CK_SESSION_HANDLE, _ object: CK_OBJECT_HANDLE, _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG
) -> CK_RV {
    inSession(handle) { library, _ in try library.attributes(of: object).answer(HostMemory.array(template, count)) }
}

/// Nothing can be changed, so this succeeds only where a search by the same template finds the object already.
/// That holds for the id that NSS sets on a new key, and for a key's label as its id, which Java sets.
@c(C_SetAttributeValue)
public func setAttributeValue(
    _ handle: CK_SESSION_HANDLE, _ object: CK_OBJECT_HANDLE, _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG
) -> CK_RV {
    inSession(handle) { library, _ in
        let attributes = try library.attributes(of: object)
        let template = try Template(template, count)
        try require(template.items.allSatisfy { attributes[$0.type] != nil }, else: CKR_ATTRIBUTE_TYPE_INVALID)
        if let key = library.token.object(object), let id = try template.bytes(CKA_ID) {
            library.renewal.setID(id, of: key.entry)
        }
        try require(
            library.token.object(object)?.matches(template) ?? attributes.match(template), else: CKR_ATTRIBUTE_READ_ONLY
        )
    }
}

@c(C_FindObjectsInit)
public func findObjectsInit(_ handle: CK_SESSION_HANDLE, _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG) -> CK_RV {
    inSession(handle) { library, session in
        try require(session.found == nil, else: CKR_OPERATION_ACTIVE)
        session.found = try library.find(Template(template, count))[...]
    }
}

@c(C_FindObjects)
public func findObjects(
    _ handle: CK_SESSION_HANDLE, _ objects: NumberPointer?, _ most: CK_ULONG, _ count: NumberPointer?
) -> CK_RV {
    inSession(handle) { _, session in
        let count = try required(count)
        let found = try required(session.found, else: CKR_OPERATION_NOT_INITIALIZED)
        let room = try HostMemory.array(objects, most)
        count.pointee = CK_ULONG(room.initialize(fromContentsOf: found.prefix(room.count)))
        session.found = found.dropFirst(room.count)
    }
}

@c(C_FindObjectsFinal)
public func findObjectsFinal(_ handle: CK_SESSION_HANDLE) -> CK_RV {
    inSession(handle) { _, session in try require(session.found.take() != nil, else: CKR_OPERATION_NOT_INITIALIZED) }
}
