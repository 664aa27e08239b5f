import CPKCS11

@c(C_CreateObject)
public func createObject(
    _ handle: CK_SESSION_HANDLE, _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG, _ result: NumberPointer?
) -> CK_RV {
    inSession(handle) { library, session in
        let result = try required(result)
        let template = try Template(template, count)
        let kind = try required(template.number(CKA_CLASS), else: CKR_TEMPLATE_INCOMPLETE)
        let lasts = try template.flag(CKA_TOKEN) == true
        if lasts { try session.requireWritable() }
        result.pointee =
            switch (kind, lasts) {
            case (CKO_DATA, false), (CKO_CERTIFICATE, false): session.add(SessionObject.data(template))
            case (CKO_PUBLIC_KEY, false): session.add(try SessionObject.publicKey(template))
            // Tools write it after the private key, which has brought it along.
            case (CKO_PUBLIC_KEY, true):
                try required(
                    library.token.owner(
                        of: SessionObject.publicKey(template).publicKey, labelled: template.bytes(CKA_LABEL)
                    )
                    .handles.dropFirst().first, else: CKR_FUNCTION_FAILED)
            case (CKO_PRIVATE_KEY, _): try KeyRequest(importing: template).perform(on: library.token).handles[0]
            case (CKO_CERTIFICATE, true): try library.renewal.create(template)
            default: throw Failure(CKR_ATTRIBUTE_VALUE_INVALID)
            }
    }
}

@c(C_CopyObject)
public func copyObject(
    _ handle: CK_SESSION_HANDLE, _ object: CK_OBJECT_HANDLE, _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG,
    _ result: NumberPointer?
) -> CK_RV {
    inSession(handle) { library, session in
        let result = try required(result)
        let original = try library.attributes(of: object)
        try require(original.isSet(CKA_COPYABLE), else: CKR_ACTION_PROHIBITED)
        result.pointee = session.add(try original.changed(by: Template(template, count)))
    }
}

@c(C_DestroyObject)
public func destroyObject(_ handle: CK_SESSION_HANDLE, _ object: CK_OBJECT_HANDLE) -> CK_RV {
    inSession(handle) { library, session in
        if let holder = library.holder(of: object) {
            try require(library.attributes(of: object).isSet(CKA_DESTROYABLE), else: CKR_ACTION_PROHIBITED)
            holder.objects[object] = nil
            return
        }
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

@c(C_SetAttributeValue)
public func setAttributeValue(
    _ handle: CK_SESSION_HANDLE, _ object: CK_OBJECT_HANDLE, _ template: CK_ATTRIBUTE_PTR?, _ count: CK_ULONG
) -> CK_RV {
    inSession(handle) { library, session in
        if let holder = library.holder(of: object) {
            holder.objects[object] = try library.attributes(of: object).changed(by: Template(template, count))
        } else {
            let naming = try Naming(
                required(library.token.object(object), else: CKR_OBJECT_HANDLE_INVALID), Template(template, count))
            try session.requireWritable()
            try naming.perform(in: library)
        }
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
